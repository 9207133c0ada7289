// Adds up the gradients of the pass's blocks, in a fixed order. A block takes 128 parameters, and its warps
// deal out the terms.
#pragma once

#include "fused/common/tile.cuh"
#include "fused/derivatives/plan.hpp"

namespace hl::fused::derivatives {

extern "C" __global__ void __launch_bounds__(kSumWarps* kWarp)
    derivatives_sum(const __grid_constant__ PassArguments arguments) {
  constexpr int kCount = kPlan.parameter_count;
  constexpr int kBlock = math::Treatment::kBlock;
  constexpr int kInFlight = 10;
  static_assert(kBlock == 4 * kWarp && kCount % kBlock == 0);
  const i64 first = i64{blockIdx.x} * kBlock;
  let_next_kernel_start();
  wait_for_previous_kernel();

  StripSums sum{};
#pragma unroll 1
  for (int block = warp(); block < arguments.blocks; block += kInFlight * kSumWarps) {
    float4 terms[kInFlight]{};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const i64 own = block + i * kSumWarps;
      if (own < arguments.blocks)
        terms[i] = load_fresh(
            reinterpret_cast<const float4*>(arguments.block_gradients + own * kCount + first) + lane());
    }
#pragma unroll
    for (const float4& term : terms) sum.add(math::bit_cast<StripSums>(term));
  }
  reinterpret_cast<StripSums*>(shared_memory())[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= kBlock) return;
  float total = 0.0F;
#pragma unroll
  for (int i = 0; i < kSumWarps; ++i)
    total += reinterpret_cast<const float*>(shared_memory())[i * kBlock + threadIdx.x];
  arguments.gradients[first + threadIdx.x] = total;
}

}  // namespace hl::fused::derivatives
