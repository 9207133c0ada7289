// How every kernel here is launched: early, where the GPU allows that. See overlap.cuh.
#pragma once

#include <cuda_runtime.h>

#include "hotloop/error.hpp"
#include "kernels/cuda/overlap.cuh"
#include "kernels/dispatch.hpp"
#include "tensor/cuda_status.hpp"

namespace hl::cuda {

constexpr int kWarp = 32;
constexpr int kThreads = 256;  ///< In every block.

/// What the code that runs on the current device was compiled for, which may be older than the device.
int compiled_architecture(Device device);

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), i64 blocks, const Stream& stream, const Arguments&... arguments) {
  if (blocks > 0x7FFFFFFF) throw ShapeError("the tensor is too large for one kernel launch");
  const gpu::DeviceGuard guard(stream.device());
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(blocks)),
                                  dim3(kThreads),
                                  0,
                                  stream.handle(),
                                  &early,
                                  compiled_architecture(stream.device()) >= 90 ? 1U : 0U};
  gpu::check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

constexpr i64 next_power_of_two(i64 value) {
  i64 power = 1;
  while (power < value) power *= 2;
  return power;
}

}  // namespace hl::cuda
