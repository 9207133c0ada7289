// The levels and deltas that by_chunks.cuh saves in global memory. See GradientPlan.
#pragma once

#include "fused/stream/parts.cuh"

namespace hl::fused {

static_assert(kStack == 1);

/// A warp's rows of the saved tiles. Each tile of a band is a ColumnMajorMatrix.
class SavedRows {
 public:
  SavedRows() = default;
  HL_DEVICE explicit SavedRows(void* bands)
      : first_(static_cast<u32*>(bands) + (blockIdx.x * kGroups + warp() / kGroupWarps) * kBandWords +
               (warp() % kGroupWarps * 2 * kWarp + lane())) {}

  HL_DEVICE void end_turn() { first_ += gridDim.x * kGroups * kBandWords; }

  HL_DEVICE void store(int number, const Tile& tile) const {
    for (int quarter = 0; quarter < 4; ++quarter) *word(number, quarter) = tile.at[quarter];
  }
  [[nodiscard]] HL_DEVICE Tile load(int number) const {
    Tile tile;
    for (int quarter = 0; quarter < 4; ++quarter) tile.at[quarter] = load_fresh(word(number, quarter));
    return tile;
  }

  template <int kLevel>
  HL_DEVICE void store_all(int first, const Values<kLevel>& values) const {
#pragma unroll
    for (int tile = 0; tile < Values<kLevel>::kTiles; ++tile) store(first + tile, values.at[tile][0]);
  }
  template <int kLevel>
  [[nodiscard]] HL_DEVICE Values<kLevel> load_all(int first) const {
    __syncwarp();  // The compiler must not move this thread's stores past the loads.
    Values<kLevel> values;
#pragma unroll
    for (int tile = 0; tile < Values<kLevel>::kTiles; ++tile) values.at[tile][0] = load(first + tile);
    return values;
  }

 private:
  static constexpr int kGroups = kBlockWarps / kGroupWarps;
  static constexpr i64 kBandWords = GradientPlan{kNetwork}.band_bytes() / 4;

  [[nodiscard]] HL_DEVICE u32* word(int number, int quarter) const {
    return first_ + ((2 * number + quarter / 2) * 2 * kGroupWarps + quarter % 2) * kWarp;
  }

  u32* first_ = nullptr;
};

/// A level or a delta as it is made. It starts at saved tile kFirst. With kInMemory it takes no registers
/// meanwhile.
template <int kLevel, int kFirst, bool kInMemory>
class SavedValues {
 public:
  HL_DEVICE explicit SavedValues(SavedRows rows) : rows_(rows) {}

  HL_DEVICE void set(int tile, int /*level_in_stack*/, const Tile& values) {
    if constexpr (kStream.trains) rows_.store(kFirst + tile, values);
    if constexpr (!kInMemory) held_.at[tile][0] = values;
  }
  [[nodiscard]] HL_DEVICE Values<kLevel> values() const {
    return kInMemory ? rows_.load_all<kLevel>(kFirst) : held_;
  }

 private:
  SavedRows rows_;
  Values<kLevel> held_{};
};

}  // namespace hl::fused
