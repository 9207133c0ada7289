// Hopper's product for a group of four warps (wgmma). Each warp gets 16 rows of the result, and brings as
// many of the first operand, unless that is in shared memory too. The second is read from there, once for all
// four.
//
// Products are queued in batches, and run while the warps go on. A whole group calls every function here.
#pragma once

#include "fused/common/shared_matrix.cuh"

namespace hl::fused {

/// Lets products see what this thread stored in shared memory. A barrier must follow.
HL_DEVICE void publish_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

HL_DEVICE void open_batch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
HL_DEVICE void close_batch() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
/// For all but the latest few.
template <int kStillRunning>
HL_DEVICE void wait_for_batches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillRunning) : "memory");
}

/// Before a batch and after the wait for it, this keeps the compiler from touching the sums in between.
HL_DEVICE void hold(StripSums& sums) {
  asm volatile("" : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3])::"memory");
}
HL_DEVICE void hold(TileSums& sums) {
  for (StripSums& half : sums.half) hold(half);
}
template <class Sums, int kCount>
HL_DEVICE void hold(Sums (&sums)[kCount]) {
#pragma unroll
  for (Sums& own : sums) hold(own);
}

/// The most strips that one product makes.
constexpr int kMostGroupStrips = 9;

// The instruction names each register of its result, so it has a text for each width.
#define HL_NAMES_8 "%0, %1, %2, %3"
#define HL_NAMES_16 HL_NAMES_8 ", %4, %5, %6, %7"
#define HL_NAMES_24 HL_NAMES_16 ", %8, %9, %10, %11"
#define HL_NAMES_32 HL_NAMES_24 ", %12, %13, %14, %15"
#define HL_NAMES_40 HL_NAMES_32 ", %16, %17, %18, %19"
#define HL_NAMES_48 HL_NAMES_40 ", %20, %21, %22, %23"
#define HL_NAMES_56 HL_NAMES_48 ", %24, %25, %26, %27"
#define HL_NAMES_64 HL_NAMES_56 ", %28, %29, %30, %31"
#define HL_NAMES_72 HL_NAMES_64 ", %32, %33, %34, %35"
#define HL_STRIP(i) "+f"(strip(i).at[0]), "+f"(strip(i).at[1]), "+f"(strip(i).at[2]), "+f"(strip(i).at[3])
#define HL_SUMS_8 HL_STRIP(0)
#define HL_SUMS_16 HL_SUMS_8, HL_STRIP(1)
#define HL_SUMS_24 HL_SUMS_16, HL_STRIP(2)
#define HL_SUMS_32 HL_SUMS_24, HL_STRIP(3)
#define HL_SUMS_40 HL_SUMS_32, HL_STRIP(4)
#define HL_SUMS_48 HL_SUMS_40, HL_STRIP(5)
#define HL_SUMS_56 HL_SUMS_48, HL_STRIP(6)
#define HL_SUMS_64 HL_SUMS_56, HL_STRIP(7)
#define HL_SUMS_72 HL_SUMS_64, HL_STRIP(8)
#define HL_OPENING(width) \
  "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 {" HL_NAMES_##width "}, "
#define HL_PRODUCT(width, i0, i1, i2, i3, i4, i5, i6)                                                     \
  if constexpr (8 * kStrips == (width) && kIsSame<First, Tile>) {                                         \
    asm volatile(HL_OPENING(width) "{%" #i0 ", %" #i1 ", %" #i2 ", %" #i3 "}, %" #i4 ", %" #i5            \
                                   ", 1, 1, %" #i6 ";"                                                    \
                 : HL_SUMS_##width                                                                        \
                 : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b.descriptor(depth_tile)), \
                   "n"(kAdds ? 1 : 0), "n"(kTurned ? 1 : 0));                                             \
  } else if constexpr (8 * kStrips == (width)) {                                                          \
    asm volatile(HL_OPENING(width) "%" #i0 ", %" #i1 ", %" #i2 ", 1, 1, 1, %" #i3 ";"                     \
                 : HL_SUMS_##width                                                                        \
                 : "l"(a.descriptor(depth_tile)), "l"(b.descriptor(depth_tile)), "n"(kAdds ? 1 : 0),      \
                   "n"(kTurned ? 1 : 0));                                                                 \
  }

/// Queues a * b^T for one tile of depth, to be added to the kStrips sums that `strip(i)` refers to, or to
/// replace them. `a` is this warp's Tile, or a turned GroupOperand.
template <int kStrips, bool kAdds = true, class StripAt, class First, bool kTurned>
HL_DEVICE void queue_product(StripAt strip, const First& a, GroupOperand<kTurned> b, int depth_tile) {
  static_assert(kStrips <= kMostGroupStrips && (kIsSame<First, Tile> || kIsSame<First, GroupOperand<true>>));
  HL_PRODUCT(8, 4, 5, 6, 7, 8, 9, 10)
  HL_PRODUCT(16, 8, 9, 10, 11, 12, 13, 14)
  HL_PRODUCT(24, 12, 13, 14, 15, 16, 17, 18)
  HL_PRODUCT(32, 16, 17, 18, 19, 20, 21, 22)
  HL_PRODUCT(40, 20, 21, 22, 23, 24, 25, 26)
  HL_PRODUCT(48, 24, 25, 26, 27, 28, 29, 30)
  HL_PRODUCT(56, 28, 29, 30, 31, 32, 33, 34)
  HL_PRODUCT(64, 32, 33, 34, 35, 36, 37, 38)
  HL_PRODUCT(72, 36, 37, 38, 39, 40, 41, 42)
}

template <int kTiles>
HL_DEVICE auto strips_of(TileSums (&sums)[kTiles]) {
  return [&sums](int i) -> StripSums& { return sums[i / 2].half[i % 2]; };
}

/// A struct, since the compiler would give all bare arrays of one size the same place, in memory.
template <int kTiles>
struct Stretch {
  TileSums at[kTiles];
};

/// Makes a * b^T over kDepth tiles, and waits for it. `a(k)` gives this warp's, which are in registers.
template <int kTiles, int kDepth, class TileOf, bool kTurned>
HL_DEVICE Stretch<kTiles> group_product(TileOf a, GroupOperand<kTurned> b) {
  Stretch<kTiles> sums{};
  open_batch();
  queue_product<2 * kTiles, /*kAdds=*/false>(strips_of(sums.at), a(0), b, 0);
#pragma unroll
  for (int k = 1; k < kDepth; ++k) queue_product<2 * kTiles>(strips_of(sums.at), a(k), b, k);
  close_batch();
  wait_for_batches<0>();
  hold(sums.at);
  return sums;
}

/// Adds a * b^T over kDepth tiles, of which kAtOnce are in registers at a time, and waits for it. `a(k)`
/// gives this warp's.
template <int kDepth, int kAtOnce, int kTiles, class TileOf, bool kTurned>
HL_DEVICE void add_group_product(TileSums (&sums)[kTiles], TileOf a, GroupOperand<kTurned> b) {
#pragma unroll
  for (int first = 0; first < kDepth; first += kAtOnce) {
    Tile own[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce && first + k < kDepth; ++k) own[k] = a(first + k);
    hold(sums);
    open_batch();
#pragma unroll
    for (int k = 0; k < kAtOnce && first + k < kDepth; ++k)
      queue_product<2 * kTiles>(strips_of(sums), own[k], b, first + k);
    close_batch();
    wait_for_batches<0>();
    hold(sums);
  }
}

/// Calls `body(first, Index<count>{})` on stretches of kTiles that one product can make.
template <int kTiles, class Body>
HL_DEVICE void for_each_stretch(Body body) {
  static_for<0, ceil_div(kTiles, kStretchTiles)>([&]<int kNumber>(Index<kNumber>) {
    constexpr int kFirst = kNumber * kStretchTiles;
    body(kFirst, Index<math::smaller(kTiles - kFirst, kStretchTiles)>{});
  });
}

}  // namespace hl::fused
