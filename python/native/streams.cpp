#include "streams.hpp"

#include <deque>
#include <mutex>
#include <set>
#include <vector>

#if HOTLOOP_CUDA
#include "tensor/cuda_status.hpp"
#endif

namespace hl::python {

#if HOTLOOP_CUDA
namespace {

struct Held {
  std::shared_ptr<CUevent_st> done;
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
  const gpu::DeviceGuard guard(device);
  cudaEvent_t event = nullptr;
  gpu::check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  const std::shared_ptr<CUevent_st> done(event, [](cudaEvent_t own) { gpu::discard(cudaEventDestroy(own)); });
  gpu::check(cudaEventRecord(event, Stream::current(device).handle()), "cudaEventRecord");
  held().push_back({done, std::move(owners)});

  // A host that runs far ahead of the GPU would otherwise hold more and more batches.
  constexpr std::size_t kMostHeld = 32;
  if (held().size() > kMostHeld) {
    const std::shared_ptr<CUevent_st> oldest = held().front().done;
    gpu::check(released([&] { return cudaEventSynchronize(oldest.get()); }), "cudaEventSynchronize");
  }
  release_finished();
}

void release_finished() {
  while (!held().empty()) {
    const cudaError_t status = cudaEventQuery(held().front().done.get());
    if (status == cudaErrorNotReady) return gpu::discard(status);
    // Dropping the owners runs Python code, which may come back here, so they leave the queue first.
    const Held first = std::move(held().front());
    held().pop_front();
    gpu::check(status, "cudaEventQuery");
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

#else

// NOLINTBEGIN(performance-unnecessary-value-param): with CUDA they are kept.
void hold_while_queued(nb::object /*owners*/, Device /*device*/) {}
void release_finished() {}
void retire(std::unique_ptr<Tensor> /*tensor*/) noexcept {}
void free_retired() {}
// NOLINTEND(performance-unnecessary-value-param)

#endif

}  // namespace hl::python
