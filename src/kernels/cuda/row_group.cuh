// A row of a matrix is worked on by a group of 1, 2, 4, ... or 256 neighbouring threads, so that short rows
// share a warp and long rows get a block.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"

namespace hl::cuda {

/// The value held by the thread whose lane differs in the bits of `mask`.
template <class T>
__device__ __forceinline__ T exchange(T value, int mask) {
  struct Words {
    unsigned at[sizeof(T) / sizeof(unsigned)];
  };
  auto words = math::bit_cast<Words>(value);
  for (unsigned& word : words.at) word = __shfl_xor_sync(0xFFFFFFFFU, word, mask);
  return math::bit_cast<T>(words);
}

struct RowGroups {
  i64 rows;
  int lane_bits;

  /// One thread a pack while the GPU has threads to spare, for latency; otherwise kInFlight packs a thread.
  static RowGroups plan(i64 rows, i64 packs_per_row) {
    constexpr i64 kThreadsAtOnce = i64{1} << 17U;
    const i64 each = rows * packs_per_row > kThreadsAtOnce ? kInFlight : 1;
    int bits = 0;
    while ((1 << bits) < kThreads && (each << bits) < packs_per_row) ++bits;
    return {rows, bits};
  }

  [[nodiscard]] HL_FUNCTION int lanes() const { return 1 << lane_bits; }
  [[nodiscard]] HL_FUNCTION i64 blocks() const { return math::ceil_div<i64>(rows << lane_bits, kThreads); }

  [[nodiscard]] __device__ int lane() const { return static_cast<int>(threadIdx.x) & (lanes() - 1); }
  /// May be past the last row. Such threads must still take part in `combine`.
  [[nodiscard]] __device__ i64 row(i64 block = blockIdx.x) const {
    return (block * kThreads + threadIdx.x) >> lane_bits;
  }

  /// Calls `use(load(column), column)` for this thread's columns below `width`, in rising order.
  template <int kPack, class Load, class Use>
  __device__ __forceinline__ void for_columns(i64 width, Load load, Use use) const {
    const int stride = kPack << lane_bits;
    for (i64 first = i64{lane()} * kPack; first < width; first += i64{kInFlight} * stride) {
      decltype(load(first)) loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i64{i} * stride < width) loaded[i] = load(first + i64{i} * stride);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i64{i} * stride < width) use(loaded[i], first + i64{i} * stride);
      }
    }
  }

  /// Gives each thread the combination of its group's states: by shuffles within a warp, then through shared
  /// memory across warps. The whole block calls this, with a barrier between two calls for one State.
  template <class State>
  __device__ __forceinline__ State combine(State state) const {
    for (int mask = 1; mask < math::smaller(lanes(), kWarp); mask *= 2) {
      state = State::combine(state, exchange(state, mask));
    }
    if (lanes() <= kWarp) return state;
    __shared__ State of_warp[kThreads / kWarp];
    if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = state;
    __syncthreads();
    const State* own = of_warp + (threadIdx.x - lane()) / kWarp;
    state = own[0];
    for (int warp = 1; warp < lanes() / kWarp; ++warp) state = State::combine(state, own[warp]);
    return state;
  }
};

}  // namespace hl::cuda
