// From Hopper on, a kernel is allowed to start while the one before it still runs (programmatic dependent
// launch), which hides most of the gap between the two. In return it must call begin_kernel() before it
// touches memory.
#pragma once

namespace hl::cuda {

__device__ __forceinline__ void let_next_kernel_start() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Returns when they have finished and their writes are visible.
__device__ __forceinline__ void wait_for_previous_kernels() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void begin_kernel() {
  let_next_kernel_start();
  wait_for_previous_kernels();
}

}  // namespace hl::cuda
