// Work that is written once for both back ends. It is a struct whose `operator()(row, group)` handles one
// row: on the CPU the group is one thread, and on a GPU up to a warp.
#pragma once

#include "math/scalar.hpp"

namespace hl::rows {

using math::i32;
using math::i64;

/// fp32 or bf16 elements, told apart at run time so that each piece of work is compiled once.
struct Floats {
  void* data;
  bool bf16;

  HL_FUNCTION float operator[](i64 at) const {
    return bf16 ? math::widen(static_cast<const math::Bf16*>(data)[at]) : static_cast<const float*>(data)[at];
  }
  HL_FUNCTION void set(i64 at, float value) const {
    bf16 ? math::assign(static_cast<math::Bf16*>(data)[at], value)
         : math::assign(static_cast<float*>(data)[at], value);
  }
};

/// The threads that share a row.
struct Group {
  i64 width;
  int lane;
  int lanes;

  /// Calls `body(column, element)` for this thread's columns; `element` counts through a packed matrix.
  template <class Body>
  HL_FUNCTION void for_columns(i64 row, Body body) const {
#ifdef __CUDA_ARCH__
    for (i64 column = lane; column < width; column += lanes) body(column, row * width + column);
#else
    for (i64 column = 0; column < width; ++column) body(column, row * width + column);
#endif
  }

  /// Gives every thread the combination of all their tallies, in a fixed order.
  template <class Tally>
  [[nodiscard]] HL_FUNCTION Tally combine(Tally tally) const {
#ifdef __CUDA_ARCH__
    struct Pair {
      float first, second;
    };
    for (int mask = 1; mask < lanes; mask *= 2) {
      const auto own = math::bit_cast<Pair>(tally);
      tally =
          Tally::combine(tally, math::bit_cast<Tally>(Pair{__shfl_xor_sync(members(), own.first, mask),
                                                           __shfl_xor_sync(members(), own.second, mask)}));
    }
#endif
    return tally;
  }

#ifdef __CUDACC__
  /// The group's lanes in its warp.
  [[nodiscard]] __device__ unsigned members() const {
    return 0xFFFFFFFFU >> (32 - lanes) << (threadIdx.x % 32 - lane);
  }
#endif
};

/// How rows are dealt to the threads of a GPU.
struct Grid {
  static constexpr int kThreads = 256;
  i64 rows;
  i64 width;
  int lane_bits;

  HL_FUNCTION static Grid of(i64 rows, i64 width) {
    int bits = 0;
    while (bits < 5 && (1 << bits) < width) ++bits;
    return {rows, width, bits};
  }
  [[nodiscard]] HL_FUNCTION i64 blocks() const { return math::ceil_div<i64>(rows << lane_bits, kThreads); }

#ifdef __CUDACC__
  template <class Work>
  __device__ void run(const Work& work) const {
    const i64 row = (i64{blockIdx.x} * kThreads + threadIdx.x) >> lane_bits;
    const int lanes = 1 << lane_bits;
    if (row < rows) work(row, Group{width, static_cast<int>(threadIdx.x) & (lanes - 1), lanes});
  }
#endif
};

}  // namespace hl::rows
