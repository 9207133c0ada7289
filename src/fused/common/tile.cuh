// Matrices held in a warp's registers, and their product on the tensor cores.
//
// All are made of 8 by 8 quarters. In each, lane i holds two neighbours: row i / 4, columns 2 * (i % 4) and
// the next. A product's result has the layout of its first operand, so it can be rounded and used again in
// place.
#pragma once

#include "fused/common/hardware.cuh"
#include "kernels/cuda/mma.cuh"

namespace hl::fused {

HL_DEVICE int lane_row() { return static_cast<int>(threadIdx.x % kWarp / 4); }
HL_DEVICE int lane_column() { return static_cast<int>(threadIdx.x % 4 * 2); }

// A quarter in bf16 is one register.

HL_DEVICE u32 round_pair(float first, float second) {
  u32 pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}
/// Negative numbers become 0.
HL_DEVICE u32 round_rectified_pair(float first, float second) {
  u32 pair = 0;
  asm("cvt.rn.relu.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}
HL_DEVICE float first_of(u32 pair) { return __uint_as_float(pair << 16U); }
HL_DEVICE float second_of(u32 pair) { return __uint_as_float(pair & 0xFFFF0000U); }
constexpr u32 kPairOfOnes = 0x3F803F80U;

/// All ones in each half that holds a positive number.
HL_DEVICE u32 positive_mask(u32 pair) {
  u32 mask = 0;
  if constexpr (kHopper) {
    asm("set.gt.u32.bf16x2 %0, %1, %2;" : "=r"(mask) : "r"(pair), "r"(0));
  } else {
    mask = __vcmpgts2(pair, 0);
  }
  return mask;
}

using cuda::transposed;

/// Two quarters of bf16: 8 by 16 as the second operand of a product, or 16 by 8 as a rounded result.
struct alignas(8) Strip {
  u32 at[2];
};

HL_DEVICE Strip transposed(Strip strip) { return {{transposed(strip.at[0]), transposed(strip.at[1])}}; }

/// 16 by 16 of bf16: the top left, bottom left, top right and bottom right quarters.
struct alignas(16) Tile {
  u32 at[4];

  /// Rows 0 to 7, or 8 to 15.
  [[nodiscard]] HL_DEVICE Strip rows(int half) const { return {{at[half], at[half + 2]}}; }
};

HL_DEVICE Tile tile_of_ones() { return {{kPairOfOnes, kPairOfOnes, kPairOfOnes, kPairOfOnes}}; }

HL_DEVICE Tile transposed(Tile tile) {
  return {{transposed(tile.at[0]), transposed(tile.at[2]), transposed(tile.at[1]), transposed(tile.at[3])}};
}

HL_DEVICE Tile load_fresh(const Tile* from) {
  return math::bit_cast<Tile>(load_fresh(reinterpret_cast<const uint4*>(from)));
}

/// 16 by 8 of fp32: a pair from the top quarter, then one from the bottom.
struct alignas(16) StripSums {
  float at[4];

  [[nodiscard]] HL_DEVICE static int row(int i) { return lane_row() + 8 * (i / 2); }
  [[nodiscard]] HL_DEVICE static int column(int i) { return lane_column() + i % 2; }
  [[nodiscard]] HL_DEVICE Strip rounded() const {
    return {{round_pair(at[0], at[1]), round_pair(at[2], at[3])}};
  }
  [[nodiscard]] HL_DEVICE static StripSums widened(Strip strip) {
    return {{first_of(strip.at[0]), second_of(strip.at[0]), first_of(strip.at[1]), second_of(strip.at[1])}};
  }

  HL_DEVICE void add(const StripSums& other) {
    for (int i = 0; i < 4; ++i) at[i] += other.at[i];
  }

  /// Adds a * b^T.
  HL_DEVICE void add_product(const Tile& a, Strip b) { cuda::multiply_add(at, a.at, b.at); }
};

/// 16 by 16 of fp32: the left and right halves. Elements 0 to 7 run through both.
struct TileSums {
  StripSums half[2];

  [[nodiscard]] HL_DEVICE static int row(int i) { return StripSums::row(i % 4); }
  [[nodiscard]] HL_DEVICE static int column(int i) { return StripSums::column(i % 4) + 8 * (i / 4); }
  [[nodiscard]] HL_DEVICE float& operator[](int i) { return half[i / 4].at[i % 4]; }
  [[nodiscard]] HL_DEVICE float operator[](int i) const { return half[i / 4].at[i % 4]; }

  [[nodiscard]] HL_DEVICE Tile rounded() const {
    const Strip left = half[0].rounded();
    const Strip right = half[1].rounded();
    return {{left.at[0], left.at[1], right.at[0], right.at[1]}};
  }
  [[nodiscard]] HL_DEVICE static TileSums widened(const Tile& tile) {
    return {{StripSums::widened({{tile.at[0], tile.at[1]}}), StripSums::widened({{tile.at[2], tile.at[3]}})}};
  }

  HL_DEVICE void add(const TileSums& other) {
    for (int h = 0; h < 2; ++h) half[h].add(other.half[h]);
  }

  /// Adds a * b^T.
  HL_DEVICE void add_product(const Tile& a, const Tile& b) {
    for (int h = 0; h < 2; ++h) half[h].add_product(a, b.rows(h));
  }
};

/// A warp's TileSums in memory, laid out so that its accesses are contiguous.
struct StoredSums {
  float4 half[2][kWarp];

  HL_DEVICE void store(const TileSums& sums) {
    for (int h = 0; h < 2; ++h) half[h][lane()] = math::bit_cast<float4>(sums.half[h]);
  }
  [[nodiscard]] HL_DEVICE float& element(int row, int column) {
    return (&half[column / 8][row % 8 * 4 + column % 8 / 2].x)[row / 8 * 2 + column % 2];
  }
  [[nodiscard]] HL_DEVICE TileSums load() const {
    return {{math::bit_cast<StripSums>(half[0][lane()]), math::bit_cast<StripSums>(half[1][lane()])}};
  }
  [[nodiscard]] HL_DEVICE TileSums fresh() const {
    return {{math::bit_cast<StripSums>(load_fresh(&half[0][lane()])),
             math::bit_cast<StripSums>(load_fresh(&half[1][lane()]))}};
  }
};

// These move four row-major quarters in shared memory. Lane i gives the address of row i % 8 of quarter i
// / 8.

template <bool kTransposed>
HL_DEVICE Tile load_quarters(u32 row_address) {
  Tile tile;
  if constexpr (kTransposed) {  // NOLINT(bugprone-branch-clone): the instructions differ.
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(tile.at[0]), "=r"(tile.at[1]), "=r"(tile.at[2]), "=r"(tile.at[3])
                 : "r"(row_address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(tile.at[0]), "=r"(tile.at[1]), "=r"(tile.at[2]), "=r"(tile.at[3])
                 : "r"(row_address)
                 : "memory");
  }
  return tile;
}

/// It needs kHopper.
HL_DEVICE void store_quarters(u32 row_address, const Tile& tile) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address),
               "r"(tile.at[0]), "r"(tile.at[1]), "r"(tile.at[2]), "r"(tile.at[3])
               : "memory");
}

static_assert(sizeof(Tile) * kWarp == kTileBytes);
static_assert(sizeof(Strip) * kWarp == kStripBytes && sizeof(StoredSums) == 2 * kTileBytes);

/// Gives every lane the combination over the lanes that differ from it in bits [kFirstMask, kEndMask).
template <int kFirstMask, int kEndMask, class T, class Combine>
HL_DEVICE T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int mask = kFirstMask; mask < kEndMask; mask *= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, mask));
  return value;
}

template <int kFirstMask, int kEndMask, class T>
HL_DEVICE T sum_across_lanes(T value) {
  return across_lanes<kFirstMask, kEndMask>(value, [](T a, T b) { return a + b; });
}

}  // namespace hl::fused
