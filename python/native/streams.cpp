#include "streams.hpp"

#include <deque>
#include <mutex>
#include <set>
#include <vector>

#include "hotloop/gpu.hpp"

namespace hl::python {
namespace {

struct Held {
  gpu::Event done;
  nb::object owners;
};

struct Retired {
  std::mutex mutex;
  std::vector<std::unique_ptr<Tensor>> tensors;
};

// Neither is ever destroyed: at exit, Python and CUDA may be gone first.

/// Guarded by the GIL.
std::deque<Held>& held() {
  static auto& queue = *new std::deque<Held>;
  return queue;
}

Retired& retired() {
  static auto& list = *new Retired;
  return list;
}

}  // namespace

void hold_while_queued(nb::object owners, Device device) {
  if (device.is_cpu()) return;
  gpu::Event done(device);
  done.record(Stream::current(device));
  held().push_back({done, std::move(owners)});

  // A host that runs far ahead of the GPU would otherwise hold more and more batches.
  constexpr std::size_t kMostHeld = 32;
  if (held().size() > kMostHeld) {
    const gpu::Event oldest = held().front().done;
    released([&] { oldest.synchronize(); });
  }
  release_finished();
}

void release_finished() {
  // Dropping the owners runs Python code, which may come back here, so they leave the queue first.
  const auto take_first = [] {
    Held first = std::move(held().front());
    held().pop_front();
    return first;
  };
  try {
    while (!held().empty() && held().front().done.is_done()) take_first();
  } catch (const Error&) {
    take_first();  // Its failure is reported once.
    throw;
  }
}

void retire(std::unique_ptr<Tensor> tensor) noexcept {
  if (tensor->device().is_cpu()) return;
  const std::scoped_lock lock(retired().mutex);
  retired().tensors.push_back(std::move(tensor));
}

void free_retired() {
  std::vector<std::unique_ptr<Tensor>> tensors;
  {
    const std::scoped_lock lock(retired().mutex);
    tensors.swap(retired().tensors);
  }
  // The other library's stream may no longer exist, so there is nothing narrower to wait for.
  std::set<int> waited;
  for (const auto& tensor : tensors) {
    if (waited.insert(tensor->device().index()).second) gpu::synchronize_all(tensor->device());
  }
}

}  // namespace hl::python
