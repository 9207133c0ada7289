// The work of pooling in bf16, compiled for one kWindow, so that its loops unroll and its divisions go. A
// thread takes one stop.
#pragma once

#include "kernels/cuda/overlap.cuh"
#include "kernels/images/plan.hpp"

namespace hl::images {

template <class Work>
__device__ __forceinline__ void run_on_stop(const rows::Pool& given, i64 stops) {
  constexpr rows::Window kOwn = kWindow;
  constexpr i32 kInLine = kOwn.across.stops();
  const i64 stop = i64{blockIdx.x} * blockDim.x + threadIdx.x;
  const rows::Pool pool{
      kOwn, {given.guide.data, true}, {given.images.data, true}, {given.pooled.data, true}, nullptr};
  cuda::begin_kernel();
  if (stop < stops)
    Work{pool}(stop / kInLine, rows::Group{kInLine, static_cast<int>(stop % kInLine), kInLine});
}

extern "C" __global__ void pool(const __grid_constant__ rows::Pool work, i64 stops) {
  run_on_stop<rows::Pool>(work, stops);
}
extern "C" __global__ void spread(const __grid_constant__ rows::Pool work, i64 stops) {
  run_on_stop<rows::Spread>(work, stops);
}

}  // namespace hl::images
