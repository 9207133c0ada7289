// A warp's next rows in the stream kernel, on their way from the data set while it works on those before.
#pragma once

#include "fused/common/inputs.cuh"
#include "fused/stream/parts.cuh"

namespace hl::fused {

class Incoming {
 public:
  /// Carriers only have L2 fetch the rows ahead, which measured faster than holding them in registers.
  static constexpr bool kLoadsAhead = kStream.learners == 0 && kStream.holds_weights;

  /// Turns to the batch's rows from that one on.
  HL_DEVICE void find(const Arguments& arguments, const Batch& batch, i64 first_row) {
    own_row_ = batch.source_row(first_row + lane() % (kStack * kTile));
    if (kLoadsAhead || own_row_ < 0) return;
    if constexpr (!kIsStaged && !kExpandsInputs && kNetwork.fourier_inputs == 0)
      prefetch<Input, kInputs>(arguments.inputs);
    if constexpr (kStream.trains) prefetch<Target, Loss::kTakesLabels ? 1 : kOutputs>(arguments.targets);
  }

  /// Of this lane's row in the top or bottom half of a tile.
  [[nodiscard]] HL_DEVICE i64 source_row(int level_in_stack, int half) const {
    return __shfl_sync(kAllLanes, own_row_, level_in_stack * kTile + 8 * half + lane_row());
  }

  HL_DEVICE void load(const Arguments& arguments, const Batch& batch, i64 first_row) {
#pragma unroll
    for (int i = 0; i < 2 * kStack; ++i) {
      const InputRows rows{source_row(i / 2, i % 2), first_row + kStripRows * i, batch.rows()};
      for (int tile = 0; tile < kInputTiles; ++tile) raw_[tile][i / 2][i % 2].load(arguments, rows, tile);
    }
  }

  [[nodiscard]] HL_DEVICE Values<0> values(const Arguments& arguments) const {
    const auto as_it_is = [](float value, int /*i*/) { return value; };
    Values<0> result;
#pragma unroll
    for (int tile = 0; tile < kInputTiles; ++tile) {
      for (int s = 0; s < kStack; ++s) {
        const Strip top = rounded_quad(arguments, raw_[tile][s][0], as_it_is);
        const Strip bottom = rounded_quad(arguments, raw_[tile][s][1], as_it_is);
        result.at[tile][s] = {{top.at[0], bottom.at[0], top.at[1], bottom.at[1]}};
      }
    }
    return result;
  }

 private:
  static constexpr int kInputTiles = kNetwork.tiles(0);
  static_assert(kStack * kTile <= kWarp, "a lane looks up one row");

  template <class Element, int kColumns>
  HL_DEVICE void prefetch(const Matrix& matrix) const {
    constexpr int kFetchedBytes = 64;
    const Element* row = static_cast<const Element*>(matrix.data) + own_row_ * matrix.row_stride;
#pragma unroll
    for (int column = 0; column < kColumns; column += kFetchedBytes / sizeof(Element))
      asm volatile("prefetch.global.L2 [%0];" ::"l"(row + column * matrix.column_stride));
  }

  i64 own_row_ = -1;
  RawInputs raw_[kInputTiles][kStack][2];
};

}  // namespace hl::fused
