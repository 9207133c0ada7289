// Hopper's product for a group of four warps (wgmma), which reads both operands from shared memory. Each warp
// gets 16 of the result's 64 rows, as ordinary TileSums.
#pragma once

#include "kernels/fused/population_plan.hpp"
#include "kernels/fused/tile.cuh"

namespace hl::fused {

constexpr int kGroupWarps = ResidentPlan::kGroupWarps;

/// The shuffle shows the compiler that a warp's lanes agree, as the product needs them to. Calling it
/// afresh also keeps addresses from being worked out early, and filling the registers.
HL_DEVICE int uniform_warp() { return __shfl_sync(kAllLanes, warp(), 0); }

/// Lets products see what this thread stored in shared memory. A barrier must follow.
HL_DEVICE void publish_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
HL_DEVICE void sync_group(int group) {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + group), "n"(kGroupWarps * kWarp) : "memory");
}

/// One side of a product, [width, depth], as 8 by 8 quarters. Turned, each quarter is stored transposed.
template <bool kTurned>
struct GroupOperand {
  u32 address;
  u32 width_stride;  ///< These three are in bytes: between quarters, and from one tile of depth to the next.
  u32 depth_stride;
  u32 advance;

  [[nodiscard]] HL_DEVICE math::u64 descriptor(int depth_tile) const {
    const u32 low = address / 16 + depth_tile * advance / 16 + (depth_stride / 16 << 16U);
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

  /// Its rows from that tile on, to be summed along.
  HL_DEVICE static GroupOperand<false> rows_from(int row) {
    return {address(row, 0), kEightRows, kQuarterBytes, 2 * kQuarterBytes};
  }
  /// Its columns, likewise.
  HL_DEVICE static GroupOperand<true> columns_from(int column) {
    return {address(0, column), kQuarterBytes, kEightRows, 2 * kEightRows};
  }

 private:
  HL_DEVICE static u32 address(int row, int column) {
    return shared_address(shared_memory()) + kAt + row * 2 * kEightRows + column * 2 * kQuarterBytes;
  }
  HL_DEVICE static u32 lane_address(int row, int column) {
    return address(row, column) + lane() / 8 % 2 * kEightRows + lane() / 16 * kQuarterBytes + lane() % 8 * 16;
  }
};

#define HL_SUMS(t)                                                                          \
  "+f"(sums[t][0]), "+f"(sums[t][1]), "+f"(sums[t][2]), "+f"(sums[t][3]), "+f"(sums[t][4]), \
      "+f"(sums[t][5]), "+f"(sums[t][6]), "+f"(sums[t][7])

/// Queues the product of one tile of depth.
template <int kTurnedA, int kTurnedB, int kTiles>
HL_DEVICE void queue_group_product(TileSums (&sums)[kTiles], math::u64 a, math::u64 b) {
  static_assert(kTiles == 1 || kTiles == 2 || kTiles == ResidentPlan::kWidestProduct);
  if constexpr (kTiles == 1) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
        "%8, %9, 1, 1, 1, %10, %11;"
        : HL_SUMS(0)
        : "l"(a), "l"(b), "n"(kTurnedA), "n"(kTurnedB));
  } else if constexpr (kTiles == 2) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
        "%8, %9, %10, %11, %12, %13, %14, %15}, %16, %17, 1, 1, 1, %18, %19;"
        : HL_SUMS(0), HL_SUMS(1)
        : "l"(a), "l"(b), "n"(kTurnedA), "n"(kTurnedB));
  } else {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
        "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "
        "%24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, %34, %35;"
        : HL_SUMS(0), HL_SUMS(1), HL_SUMS(2), HL_SUMS(3)
        : "l"(a), "l"(b), "n"(kTurnedA), "n"(kTurnedB));
  }
}

/// Adds a * b^T, over kDepth tiles. A whole group calls this.
template <int kDepth, int kTiles, bool kTurnedA, bool kTurnedB>
HL_DEVICE void add_group_product(TileSums (&sums)[kTiles], GroupOperand<kTurnedA> a,
                                 GroupOperand<kTurnedB> b) {
  // The sums are in use until the wait, so the compiler must not touch them in between.
  const auto hold_sums = [&] {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) asm volatile("" : HL_SUMS(tile)::"memory");
  };
  hold_sums();
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int k = 0; k < kDepth; ++k)
    queue_group_product<kTurnedA, kTurnedB>(sums, a.descriptor(k), b.descriptor(k));
  asm volatile("wgmma.commit_group.sync.aligned;\n wgmma.wait_group.sync.aligned 0;" ::: "memory");
  hold_sums();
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
