// The widest vector of floats that the file is compiled for. The names are private to each file, so that the
// linker cannot mix copies for different instruction sets.
#pragma once

#include <cstring>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "math/scalar.hpp"

namespace hl::cpu {
namespace {

#if defined(__AVX512F__)
constexpr math::i64 kLanes = 16;
#elif defined(__AVX2__)
constexpr math::i64 kLanes = 8;
#else
constexpr math::i64 kLanes = 4;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;

inline Vector load(const float* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}
inline void store(float* to, Vector vector) { std::memcpy(to, &vector, sizeof(vector)); }

// These touch no more than `count` floats. The other lanes are loaded as 0.
#if defined(__AVX512F__)
inline __mmask16 first_lanes(math::i64 count) { return count < kLanes ? (1U << count) - 1 : 0xFFFF; }
inline Vector load(const float* from, math::i64 count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
inline void store(float* to, Vector vector, math::i64 count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), vector);
}
#else
inline Vector load(const float* from, math::i64 count) {
  if (count >= kLanes) return load(from);
  Vector vector{};
  for (int lane = 0; lane < kLanes; ++lane) vector[lane] = lane < count ? from[lane] : 0.0F;
  return vector;
}
inline void store(float* to, Vector vector, math::i64 count) {
  if (count >= kLanes) return store(to, vector);
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) to[lane] = vector[lane];
  }
}
#endif

/// Of a float or a vector. A NaN passes.
template <class T>
T rectified(T x) {
  return x < 0.0F ? T{} : x;
}

/// Alternates between half of the lanes of `a` and of `b`, from `kFirst` on.
template <int kFirst, int... kLane>
Vector interleaved(Vector a, Vector b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}

/// Each perfect shuffle of the rows moves one bit of an element's row into its column.
[[gnu::always_inline]] inline void transpose(Vector (&square)[kLanes]) {
  constexpr std::make_integer_sequence<int, kLanes> kAll;
#pragma GCC unroll 4
  for (int bit = 1; bit < kLanes; bit *= 2) {
    Vector next[kLanes];
#pragma GCC unroll 8
    for (math::i64 i = 0; i < kLanes / 2; ++i) {
      next[2 * i] = interleaved<0>(square[i], square[i + kLanes / 2], kAll);
      next[2 * i + 1] = interleaved<kLanes / 2>(square[i], square[i + kLanes / 2], kAll);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

}  // namespace
}  // namespace hl::cpu
