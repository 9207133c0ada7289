// Keeps memory that is shared with other libraries alive for as long as a GPU may use it.
//
// Apart from ModelPasses', all work from Python goes to CUDA's legacy default stream. `step`, `backward` and
// the calls on gradients and rates only queue theirs; every other call waits for it.
#pragma once

#include <memory>

#include "hotloop/tensor.hpp"
#include "module.hpp"

namespace hl::python {

/// Holds `owners` until the GPU has run what is queued now. Needs the GIL.
void hold_while_queued(nb::object owners, Device device);
/// Lets go of the owners whose work has run. Needs the GIL.
void release_finished();

/// Takes over a tensor that another library has let go of, and whose kernels may still be queued on any
/// stream. It makes no CUDA call, since that library chooses the thread.
void retire(std::unique_ptr<Tensor> tensor) noexcept;
/// Frees those tensors, after waiting for their GPUs.
void free_retired();

/// Runs `work` without the GIL, and waits for what it queued, even if it throws: the arrays that it reads
/// belong to the caller.
template <class Work>
auto finished(Device device, Work work) {
  auto result = released([&] {
    free_retired();
    try {
      auto value = work();
      Stream::current(device).synchronize();
      return value;
    } catch (...) {
      Stream::current(device).synchronize();
      throw;
    }
  });
  release_finished();
  return result;
}

}  // namespace hl::python
