// Hopper's product for a group of four warps (wgmma). Each warp brings 16 rows of the first operand as Tiles,
// and gets 16 rows of the result as TileSums. The second operand is read from shared memory, once for all
// four.
#pragma once

#include "fused/common/population_plan.hpp"
#include "fused/common/tile.cuh"

namespace hl::fused {

constexpr int kGroupWarps = ResidentPlan::kGroupWarps;

/// The shuffle shows the compiler that a warp's lanes agree, as the product needs them to. Calling it
/// afresh also keeps addresses from being worked out early, and filling the registers.
HL_DEVICE int uniform_warp() { return __shfl_sync(kAllLanes, warp(), 0); }

/// Lets products see what this thread stored in shared memory. A barrier must follow.
HL_DEVICE void publish_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// The second operand, [width, depth], as 8 by 8 quarters. Turned, each quarter is stored transposed.
template <bool kTurned>
struct GroupOperand {
  u32 address;
  u32 width_stride;  ///< These two are the bytes between quarters.
  u32 depth_stride;

  [[nodiscard]] HL_DEVICE math::u64 descriptor(int depth_tile) const {
    const u32 low = address / 16 + depth_tile * 2 * depth_stride / 16 + (depth_stride / 16 << 16U);
    return math::u64{width_stride / 16} << 32U | low;
  }
};

/// A bf16 matrix in shared memory, kTiles wide, as row-major quarters in row-major order.
template <int kAt, int kTiles>
struct SharedMatrix {
  static constexpr u32 kQuarterBytes = kTileBytes / 4;
  static constexpr u32 kEightRows = 2 * kTiles * kQuarterBytes;

  HL_DEVICE static void store(int row, int column, const Tile& tile) {
    store_quarters(lane_address(row, column), tile);
  }
  HL_DEVICE static Tile load(int row, int column) {
    return load_quarters</*kTransposed=*/false>(lane_address(row, column));
  }
  HL_DEVICE static Tile load_transposed(int row, int column) {
    return load_quarters</*kTransposed=*/true>(lane_address(row, column, /*cross=*/true));
  }

  /// Its rows from that tile on, to be summed along.
  HL_DEVICE static GroupOperand<false> rows_from(int row) {
    return {address(row, 0), kEightRows, kQuarterBytes};
  }
  /// Its columns, likewise.
  HL_DEVICE static GroupOperand<true> columns_from(int column) {
    return {address(0, column), kQuarterBytes, kEightRows};
  }

 private:
  HL_DEVICE static u32 address(int row, int column) {
    return shared_address(shared_memory()) + kAt + row * 2 * kEightRows + column * 2 * kQuarterBytes;
  }
  /// `cross` exchanges the second and third quarters.
  HL_DEVICE static u32 lane_address(int row, int column, bool cross = false) {
    const int low = lane() / 8 % 2;
    const int high = lane() / 16;
    return address(row, column) + (cross ? high : low) * kEightRows + (cross ? low : high) * kQuarterBytes +
           lane() % 8 * 16;
  }
};

#define HL_SUMS(t)                                                                          \
  "+f"(sums[t][0]), "+f"(sums[t][1]), "+f"(sums[t][2]), "+f"(sums[t][3]), "+f"(sums[t][4]), \
      "+f"(sums[t][5]), "+f"(sums[t][6]), "+f"(sums[t][7])

/// Queues the product of one tile of depth.
template <int kTurned, int kTiles>
HL_DEVICE void queue_group_product(TileSums (&sums)[kTiles], const Tile& a, math::u64 b) {
  static_assert(kTiles == 1 || kTiles == 2 || kTiles == ResidentPlan::kWidestProduct);
  if constexpr (kTiles == 1) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
        "{%8, %9, %10, %11}, %12, 1, 1, 1, %13;"
        : HL_SUMS(0)
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b), "n"(kTurned));
  } else if constexpr (kTiles == 2) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
        "%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19}, %20, 1, 1, 1, %21;"
        : HL_SUMS(0), HL_SUMS(1)
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b), "n"(kTurned));
  } else {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
        "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "
        "%24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, %37;"
        : HL_SUMS(0), HL_SUMS(1), HL_SUMS(2), HL_SUMS(3)
        : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b), "n"(kTurned));
  }
}

/// Adds a * b^T over kDepth tiles, of which kAtOnce are in registers at a time. `a(k)` gives this warp's. A
/// whole group calls this.
template <int kDepth, int kAtOnce, int kTiles, class TileOf, bool kTurned>
HL_DEVICE void add_group_product(TileSums (&sums)[kTiles], TileOf a, GroupOperand<kTurned> b) {
  // The sums are in use until the wait, so the compiler must not touch them in between.
  const auto hold_sums = [&] {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) asm volatile("" : HL_SUMS(tile)::"memory");
  };
#pragma unroll
  for (int first = 0; first < kDepth; first += kAtOnce) {
    Tile own[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce && first + k < kDepth; ++k) own[k] = a(first + k);
    hold_sums();
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < kAtOnce && first + k < kDepth; ++k)
      queue_group_product<kTurned>(sums, own[k], b.descriptor(first + k));
    asm volatile("wgmma.commit_group.sync.aligned;\n wgmma.wait_group.sync.aligned 0;" ::: "memory");
    hold_sums();
  }
}

#undef HL_SUMS

/// Calls `body(first, Index<count>{})` on stretches of [kFirst, kTiles) that one product can make.
template <int kTiles, int kFirst = 0, class Body>
HL_DEVICE void for_each_stretch(Body body) {
  if constexpr (kFirst < kTiles) {
    constexpr int kLeft = kTiles - kFirst;
    constexpr int kCount = kLeft >= 4 ? 4 : kLeft >= 2 ? 2 : 1;
    body(kFirst, Index<kCount>{});
    for_each_stretch<kTiles, kFirst + kCount>(body);
  }
}

}  // namespace hl::fused
