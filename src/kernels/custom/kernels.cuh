// The kernels of a user's struct under the eager and graph executors. The program names it `Function`.
#pragma once

#include "kernels/cuda/update.cuh"
#include "kernels/rows/loss.hpp"

namespace hl::custom {

using cuda::begin_kernel;
using math::i64;

/// Writes `body(a, b, c)` for a thread's 16 bytes of each array: at once if they are aligned and whole.
template <class T, class Body>
__device__ __forceinline__ void map_pack(i64 count, bool aligned, const T* a, const T* b, const T* c, T* out,
                                         Body body) {
  constexpr int kPack = 16 / sizeof(T);
  struct alignas(16) Pack {
    T at[kPack];
  };
  const i64 first = (i64{blockIdx.x} * blockDim.x + threadIdx.x) * kPack;
  const auto apply = [&](T& to, T x, T y, T z) {
    math::assign(to, body(math::widen(x), math::widen(y), math::widen(z)));
  };
  if (aligned && first + kPack <= count) {
    const auto load = [first](const T* from) { return *reinterpret_cast<const Pack*>(from + first); };
    const Pack packs[3] = {load(a), load(b), load(c)};
    Pack result;
    for (int i = 0; i < kPack; ++i) apply(result.at[i], packs[0].at[i], packs[1].at[i], packs[2].at[i]);
    *reinterpret_cast<Pack*>(out + first) = result;
    return;
  }
#pragma unroll 1
  for (i64 i = first; i < math::smaller(first + kPack, count); ++i) apply(out[i], a[i], b[i], c[i]);
}

template <class T, class F>
__device__ __forceinline__ void forward(const F& function, i64 count, bool aligned, const T* x, T* y) {
  begin_kernel();
  map_pack(count, aligned, x, x, x, y, [&](float input, float, float) { return function.value(input); });
}

template <class T, class F>
__device__ __forceinline__ void backward(const F& function, i64 count, bool aligned, const T* x, const T* y,
                                         const T* dy, T* dx) {
  begin_kernel();
  map_pack(count, aligned, x, y, dy, dx, [&](float input, float output, float gradient) {
    return gradient * function.derivative(input, output);
  });
}

#if defined(HL_CUSTOM_UPDATE)
extern "C" __global__ void custom_update(math::CustomRule<Function> rule, rows::FlatParameters flat) {
  cuda::update_pack(rule, flat);
}
#elif defined(HL_CUSTOM_LOSS)
extern "C" __global__ void custom_loss(Function function, rows::Grid grid, rows::LossTensors batch) {
  begin_kernel();
  grid.run(rows::Loss<Function>{function, batch});
}
#else
extern "C" __global__ void forward_fp32(Function function, i64 count, bool aligned, const float* x,
                                        float* y) {
  forward(function, count, aligned, x, y);
}
extern "C" __global__ void forward_bf16(Function function, i64 count, bool aligned, const math::Bf16* x,
                                        math::Bf16* y) {
  forward(function, count, aligned, x, y);
}
extern "C" __global__ void backward_fp32(Function function, i64 count, bool aligned, const float* x,
                                         const float* y, const float* dy, float* dx) {
  backward(function, count, aligned, x, y, dy, dx);
}
extern "C" __global__ void backward_bf16(Function function, i64 count, bool aligned, const math::Bf16* x,
                                         const math::Bf16* y, const math::Bf16* dy, math::Bf16* dx) {
  backward(function, count, aligned, x, y, dy, dx);
}
#endif

}  // namespace hl::custom
