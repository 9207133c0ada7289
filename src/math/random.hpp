// Counter-based random numbers: a pure function of a seed and a position, so no generator state is kept and
// the order of threads does not matter.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

HL_FUNCTION u32 high_product(u32 a, u32 b) { return static_cast<u32>((static_cast<u64>(a) * b) >> 32U); }

/// An unrelated seed for each `purpose` (the SplitMix64 finalizer).
HL_FUNCTION u64 derive_seed(u64 seed, u64 purpose) {
  u64 x = seed + (purpose + 1) * 0x9E3779B97F4A7C15ULL;
  x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27U)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31U);
}

/// The MurmurHash3 finalizer.
HL_FUNCTION u32 hash(u32 x) {
  x = (x ^ (x >> 16U)) * 0x85EBCA6BU;
  x = (x ^ (x >> 13U)) * 0xC2B2AE35U;
  return x ^ (x >> 16U);
}

struct RandomBits {
  u32 word[4];
};

/// Philox4x32 with seven rounds, the fewest that its authors found to pass BigCrush.
HL_FUNCTION RandomBits philox(u64 seed, u64 counter) {
  u32 key0 = static_cast<u32>(seed);
  u32 key1 = static_cast<u32>(seed >> 32U);
  RandomBits x{{static_cast<u32>(counter), static_cast<u32>(counter >> 32U), 0, 0}};
  for (int round = 0; round < 7; ++round) {
    const u64 first = static_cast<u64>(0xD2511F53U) * x.word[0];
    const u64 second = static_cast<u64>(0xCD9E8D57U) * x.word[2];
    x = {{static_cast<u32>(second >> 32U) ^ x.word[1] ^ key0, static_cast<u32>(second),
          static_cast<u32>(first >> 32U) ^ x.word[3] ^ key1, static_cast<u32>(first)}};
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return x;
}

/// In [0, 1).
HL_FUNCTION float unit_interval(u32 bits) { return static_cast<float>(bits >> 8U) * (1.0F / 16777216.0F); }

/// Random numbers for each element of one layer in one step. Each costs one hash, whatever the order in which
/// a kernel visits them, so all executors and devices draw the same.
class StepNoise {
 public:
  HL_FUNCTION StepNoise(u64 layer_seed, i64 step) : key_(derive_seed(layer_seed, static_cast<u64>(step))) {}

  /// In [0, 1).
  [[nodiscard]] HL_FUNCTION float at(i64 row, i64 column) const {
    const u32 of_row = hash(static_cast<u32>(row) + static_cast<u32>(key_));
    return unit_interval(
        hash(of_row ^ (static_cast<u32>(column) * 0x9E3779B9U + static_cast<u32>(key_ >> 32U))));
  }

 private:
  u64 key_;
};

struct Dropout {
  float rate;
  float scale;  ///< 1 / (1 - rate).

  [[nodiscard]] HL_FUNCTION bool keeps(const StepNoise& noise, i64 row, i64 column) const {
    return noise.at(row, column) >= rate;
  }
  /// A product, so that a NaN is not dropped.
  [[nodiscard]] HL_FUNCTION float apply(float x, bool kept) const { return x * (kept ? scale : 0.0F); }
};

// A distribution turns 128 random bits into four values.

struct Uniform {
  float low;
  float range;
  float highest;  ///< The last float below low + range, which rounding could otherwise reach.

  HL_FUNCTION void draw(RandomBits bits, float (&values)[4]) const {
    for (int i = 0; i < 4; ++i) values[i] = smaller(fmaf(unit_interval(bits.word[i]), range, low), highest);
  }
};

/// Box and Muller's transform.
struct Normal {
  HL_FUNCTION static void draw(RandomBits bits, float (&values)[4]) {
    for (int i = 0; i < 4; i += 2) {
      const float radius = sqrtf(-2.0F * logf(1.0F - unit_interval(bits.word[i])));
      const float half_turns = 2.0F * unit_interval(bits.word[i + 1]);
#ifdef __CUDA_ARCH__
      sincospif(half_turns, &values[i], &values[i + 1]);
#else
      values[i] = sinf(3.14159265358979F * half_turns);
      values[i + 1] = cosf(3.14159265358979F * half_turns);
#endif
      values[i] *= radius;
      values[i + 1] *= radius;
    }
  }
};

}  // namespace hl::math
