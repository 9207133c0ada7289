// Adds up the parts of a gradient, in a fixed order. A block takes a few neighbouring elements, and its
// threads deal out the parts.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"

namespace hl::cuda {

constexpr int kSummedTogether = 64;
static_assert(math::Treatment::kBlock % kSummedTogether == 0);

__device__ __forceinline__ void add_parts(const PartialGradients& gradients, i64 block) {
  constexpr int kPack = kFullPack<float>;
  constexpr int kAcross = kSummedTogether / kPack;
  constexpr int kDown = kThreads / kAcross;
  constexpr int kPartsInFlight = 9;
  const i64 first = block * kSummedTogether;
  const unsigned across = threadIdx.x % kAcross * kPack;
  const float* const column = gradients.parts + first + across;

  Pack<float, kPack> sum{};
#pragma unroll 1
  for (i64 part = threadIdx.x / kAcross; part < gradients.part_count; part += i64{kPartsInFlight} * kDown) {
    Pack<float, kPack> terms[kPartsInFlight]{};
#pragma unroll
    for (i64 i = 0; i < kPartsInFlight; ++i) {
      if (part + i * kDown < gradients.part_count)
        terms[i] = load_pack<kPack>(column + (part + i * kDown) * gradients.count);
    }
    for (const Pack<float, kPack>& term : terms) {
      for (int j = 0; j < kPack; ++j) sum.at[j] += term.at[j];
    }
  }

  __shared__ Pack<float, kPack> sums[kDown][kAcross];
  sums[threadIdx.x / kAcross][threadIdx.x % kAcross] = sum;
  __syncthreads();
  if (threadIdx.x >= kSummedTogether) return;
  float total = 0.0F;
  for (const auto& row : sums) total += row[threadIdx.x / kPack].at[threadIdx.x % kPack];
  gradients.sums[first + threadIdx.x] = total;
}

}  // namespace hl::cuda
