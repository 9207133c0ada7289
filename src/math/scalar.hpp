// Number types and conversions for code that runs on both the host and the device.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#include <cstring>
#endif

#include "math/elementary.hpp"

#ifdef __CUDACC__
#define HL_FUNCTION __host__ __device__ __forceinline__
#else
#define HL_FUNCTION inline
#endif

namespace hl::math {

using u8 = unsigned char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

/// The upper half of a float.
struct Bf16 {
  u16 bits;
};

template <class To, class From>
HL_FUNCTION To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

HL_FUNCTION float infinity() { return bit_cast<float>(0x7F800000U); }
HL_FUNCTION float not_a_number() { return bit_cast<float>(0x7FC00000U); }
HL_FUNCTION bool is_finite(float x) { return fabsf(x) < infinity(); }
/// Whether it is a whole number from 0 to below `count`.
HL_FUNCTION bool is_index(float x, float count) { return x >= 0.0F && x < count && x == floorf(x); }

// On a GPU these take two instructions. The first is off by about 2 + |x| units in the last place, the second
// by 2.
HL_FUNCTION float exponential(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  return elementary::expf(x);
#endif
}
HL_FUNCTION float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1.0F, x);
#else
  return 1.0F / x;
#endif
}

// With those two and the sine below, these are what an activation may call. graph/term.hpp has each for terms
// too.
HL_FUNCTION float rectified(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
#else
  return x < 0.0F ? 0.0F : x;
#endif
}
HL_FUNCTION float logistic(float x) { return reciprocal(1.0F + exponential(-x)); }
HL_FUNCTION float hyperbolic_tangent(float x) { return elementary::tanhf(x); }
HL_FUNCTION float error_function(float x) { return elementary::erff(x); }
HL_FUNCTION float exponential_minus_one(float x) { return elementary::expm1f(x); }
HL_FUNCTION float log_of_one_plus(float x) { return elementary::log1pf(x); }
HL_FUNCTION float magnitude(float x) { return fabsf(x); }
HL_FUNCTION float at_most(float x, float limit) { return limit < x ? limit : x; }
HL_FUNCTION float if_positive(float x, float then, float otherwise) { return x > 0.0F ? then : otherwise; }

constexpr float kTurn = 6.28318531F;

/// Whole turns drop out exactly, so a large angle needs no slow path.
HL_FUNCTION float sine_of_turns(float turns, bool cosine = false) {
  const float part = turns - rintf(turns);
  const float folded = cosine ? 0.25F - fabsf(part) : part;
#ifndef __CUDACC__
  return elementary::sine_of_part(folded);
#elif defined(__CUDACC_RTC__) || !defined(__CUDA_ARCH__)
  return sinf(kTurn * folded);
#else
  return sinpif(2.0F * folded);
#endif
}

template <class T>
HL_FUNCTION constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}
template <class T>
HL_FUNCTION constexpr T larger(T a, T b) {
  return a < b ? b : a;
}
template <class T>
HL_FUNCTION constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}
template <class T>
HL_FUNCTION constexpr T round_up(T a, T multiple) {
  return ceil_div(a, multiple) * multiple;
}

// A stored element widens to the type that arithmetic uses: float or i32.
HL_FUNCTION float widen(float x) { return x; }
HL_FUNCTION float widen(Bf16 x) { return bit_cast<float>(static_cast<u32>(x.bits) << 16U); }
HL_FUNCTION i32 widen(i32 x) { return x; }
HL_FUNCTION i32 widen(u8 x) { return x; }

template <class T>
using Wide = decltype(widen(T{}));

// Converts a wide value for storing. Floats round to nearest even; integers truncate and saturate.
HL_FUNCTION void assign(float& to, float x) { to = x; }
HL_FUNCTION void assign(Bf16& to, float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
#else
  const u32 bits = bit_cast<u32>(x);
  to.bits = static_cast<u16>(x != x ? 0x7FFFU : (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
#endif
}
HL_FUNCTION void assign(i32& to, float x) {
  constexpr float kLimit = 2147483648.0F;
  to = x != x ? 0 : x >= kLimit ? 0x7FFFFFFF : static_cast<i32>(larger(x, -kLimit));
}
HL_FUNCTION void assign(u8& to, float x) { to = static_cast<u8>(x > 0.0F ? smaller(x, 255.0F) : 0.0F); }
HL_FUNCTION void assign(float& to, i32 x) { to = static_cast<float>(x); }
HL_FUNCTION void assign(Bf16& to, i32 x) { assign(to, static_cast<float>(x)); }
HL_FUNCTION void assign(i32& to, i32 x) { to = x; }
HL_FUNCTION void assign(u8& to, i32 x) { to = static_cast<u8>(smaller(larger(x, 0), 255)); }

}  // namespace hl::math
