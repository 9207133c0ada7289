// A bf16 matrix in shared memory. It is stored as row-major quarters of 8 by 8, from which it can be read
// either way round: by a warp as Tiles, or directly by the product of a group of warps.
#pragma once

#include "fused/common/tile.cuh"

namespace hl::fused {

constexpr u32 kQuarterBytes = kTileBytes / 4;

template <class T, int kAt>
HL_DEVICE T* shared_array() {
  return reinterpret_cast<T*>(shared_memory() + kAt);
}

/// Which side of a warp's product a tile is for. The hardware wants their registers in different orders, and
/// reading a tile in the right one saves moving them.
enum class Operand { First, Second };

/// An operand of a group's product, [width, depth]. Turned, it is stored transposed.
template <bool kTurned>
struct GroupOperand {
  u32 address;
  u32 width_stride;  ///< These two are the bytes between quarters.
  u32 depth_stride;

  /// Less that many of its first quarters along the width.
  [[nodiscard]] HL_DEVICE GroupOperand from_quarter(int quarter) const {
    return {address + quarter * width_stride, width_stride, depth_stride};
  }
  /// One of the same shape, that many bytes further on.
  [[nodiscard]] HL_DEVICE GroupOperand moved(u32 bytes) const {
    return {address + bytes, width_stride, depth_stride};
  }
  [[nodiscard]] HL_DEVICE math::u64 descriptor(int depth_tile) const {
    const u32 low = address / 16 + depth_tile * 2 * depth_stride / 16 + (depth_stride / 16 << 16U);
    return math::u64{width_stride / 16} << 32U | low;
  }
};

/// It starts at byte kAt, and its quarters lie kDown and kAcross bytes apart. Rows and columns count tiles.
template <u32 kAt, u32 kDown, u32 kAcross>
struct SharedMatrix {
  HL_DEVICE static void store(int row, int column, const Tile& tile) {
    if constexpr (kHopper) {
      store_quarters(lane_address(row, column, /*cross=*/false), tile);
    } else {
      for (int i = 0; i < 4; ++i)
        reinterpret_cast<u32*>(shared_memory() + quarter_at(row, column, i % 2, i / 2))[lane()] = tile.at[i];
    }
  }

  template <Operand kUse = Operand::First>
  HL_DEVICE static Tile load(int row, int column) {
    return ordered<kUse>(load_quarters<false>(lane_address(row, column, kUse == Operand::Second)));
  }
  template <Operand kUse = Operand::First>
  HL_DEVICE static Tile load_transposed(int row, int column) {
    return ordered<kUse>(load_quarters<true>(lane_address(row, column, kUse == Operand::First)));
  }

  /// A share of the tile's memory for one lane, for words that are not to be read as a matrix.
  HL_DEVICE static Tile& lane_room(int row, int column, int whose = lane()) {
    return *reinterpret_cast<Tile*>(shared_memory() + lane_at(row, column, /*cross=*/false, whose));
  }

  /// Its rows from that one on, to be summed along.
  HL_DEVICE static GroupOperand<false> rows_from(int row) { return {address(row, 0), kDown, kAcross}; }
  /// Its columns, likewise.
  HL_DEVICE static GroupOperand<true> columns_from(int column) {
    return {address(0, column), kAcross, kDown};
  }

 private:
  HL_DEVICE static u32 quarter_at(int row, int column, int bottom, int right) {
    return kAt + row * 2 * kDown + column * 2 * kAcross + bottom * kDown + right * kAcross;
  }
  HL_DEVICE static u32 address(int row, int column) {
    return shared_address(shared_memory()) + quarter_at(row, column, 0, 0);
  }

  /// Each lane names one of a tile's 32 rows of 16 bytes. `cross` exchanges the second and third quarters.
  HL_DEVICE static u32 lane_at(int row, int column, bool cross, int whose = lane()) {
    const int low = whose / 8 % 2;
    const int high = whose / 16;
    return quarter_at(row, column, cross ? high : low, cross ? low : high) + whose % 8 * 16;
  }
  HL_DEVICE static u32 lane_address(int row, int column, bool cross) {
    return shared_address(shared_memory()) + lane_at(row, column, cross);
  }

  template <Operand kUse>
  HL_DEVICE static Tile ordered(const Tile& tile) {
    return kUse == Operand::Second ? Tile{{tile.at[0], tile.at[2], tile.at[1], tile.at[3]}} : tile;
  }
};

template <u32 kAt, int kColumns>
using RowMajorMatrix = SharedMatrix<kAt, 2 * kColumns * kQuarterBytes, kQuarterBytes>;
template <u32 kAt, int kRowCount>
using ColumnMajorMatrix = SharedMatrix<kAt, kQuarterBytes, 2 * kRowCount * kQuarterBytes>;

}  // namespace hl::fused
