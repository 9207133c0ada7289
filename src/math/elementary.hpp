// The elementary functions. CUDA has its own. The C library's take one number a call, so the CPU gets these,
// which have neither branches nor tables and let a loop be vectorized. They are within 3 units in the last
// place, and treat zeros, infinities and NaN as the C library does. Decimal coefficients are minimax fits.
#pragma once

#ifdef __CUDACC__

namespace hl::math::elementary {
using ::erff, ::expf, ::expm1f, ::log1pf, ::logf, ::tanhf;
}

#else

#include <bit>
#include <cmath>
#include <limits>

namespace hl::math::elementary {

/// The coefficients start with the constant.
template <class T, class... Higher>
T polynomial(T x, T lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return lowest;
  } else {
    return lowest + x * polynomial(x, higher...);
  }
}

/// A NaN passes.
inline float clamped(float x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

/// For exponents from -126 to 127.
inline float power_of_two(int exponent) {
  return std::bit_cast<float>(static_cast<unsigned>(exponent + 127) << 23U);
}

// The first part is short, so that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;

/// e^x as (1 + excess) * 2^exponent.
struct Exponential {
  float excess;
  int exponent;

  static Exponential of(float x) {
    constexpr float kRounder = 0x1.8p23F;  // A sum with it is whole, and has the other term in its low bits.
    const float shifted = x * 1.44269504F + kRounder;
    const float whole = shifted - kRounder;
    const float rest = x - whole * kLn2High - whole * kLn2Low;
    return {rest + rest * rest *
                       polynomial(rest, 0.5F, 0.166665424F, 0.0416662803F, 0.00836665944F, 0.00139465785F),
            static_cast<int>(std::bit_cast<unsigned>(shifted) - std::bit_cast<unsigned>(kRounder))};
  }
};

inline float expf(float x) {
  const auto [excess, exponent] = Exponential::of(clamped(x, -104.0F, 89.0F));
  const int half = exponent >> 1;  // Two factors reach both the denormal numbers and infinity.
  return (1.0F + excess) * power_of_two(half) * power_of_two(exponent - half);
}

inline float expm1f(float x) {
  const auto [excess, exponent] = Exponential::of(clamped(x, -20.0F, 89.0F));
  const int half = exponent >> 1;
  const float scale = power_of_two(half);
  return std::copysign(
      (excess * scale + (scale - power_of_two(half - exponent))) * power_of_two(exponent - half), x);
}

inline float tanhf(float x) {
  const auto [excess, exponent] = Exponential::of(2.0F * clamped(std::fabs(x), 0.0F, 10.0F));
  const float scale = power_of_two(exponent);
  const float growth = excess * scale + (scale - 1.0F);
  return std::copysign(growth / (growth + 2.0F), x);
}

inline float erff(float x) {
  const float size = clamped(std::fabs(x), 0.0F, 4.0F);
  const float near =
      size + size * polynomial(size * size, 0.128379166F, -0.376126271F, 0.112836002F, -0.0268544446F,
                               0.00518953534F, -0.000802084128F, 7.88911954e-5F);
  const auto [excess, exponent] =
      Exponential::of(polynomial(size - 1.0F, -1.84960561F, -2.63895853F, -0.84322697F, -0.0410259191F,
                                 0.00902601426F, -0.00115042412F));
  return std::copysign(size < 1.0F ? near : 1.0F - (1.0F + excess) * power_of_two(exponent), x);
}

/// With x = (1 + f) * 2^exponent and s = f / (2 + f), log(1 + f) is 2 atanh(s).
inline float logf(float x) {
  using Limits = std::numeric_limits<float>;
  constexpr auto kLeastFraction = std::bit_cast<unsigned>(0.707106781F);
  const bool is_denormal = x < Limits::min();
  const unsigned bits = std::bit_cast<unsigned>(is_denormal ? x * 0x1p23F : x) - kLeastFraction;
  const float exponent = static_cast<float>(static_cast<int>(bits) >> 23) - (is_denormal ? 23.0F : 0.0F);
  const float f = std::bit_cast<float>((bits & 0x7FFFFFU) + kLeastFraction) - 1.0F;
  const float s = f / (2.0F + f);
  const float series = s * s * polynomial(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const float result = exponent * kLn2High + (f - (s * (f - series) - exponent * kLn2Low));
  const float at_most_zero = x == 0.0F ? -Limits::infinity() : Limits::quiet_NaN();
  return x > 0.0F ? (x < Limits::infinity() ? result : x) : at_most_zero;
}

inline float log1pf(float x) {
  const float sum = 1.0F + x;
  const float lost = (x - (sum - 1.0F)) / sum;
  return std::copysign(logf(sum) + (std::isnan(lost) ? 0.0F : lost), x);
}

/// For up to three quarters of a turn either way.
inline float sine_of_part(double turns) {
  const double folded = std::fabs(turns) > 0.25 ? std::copysign(0.5, turns) - turns : turns;
  return static_cast<float>(folded * polynomial(folded * folded, 6.28318527379, -41.3416774784, 81.6022312402,
                                                -76.574992119, 39.7109176526));
}

/// Beyond it, an angle needs more digits of pi than two doubles hold.
constexpr float kLargestAngle = 0x1p24F;

/// For angles up to kLargestAngle.
inline float sine(float radians, bool cosine) {
  constexpr double kRounder = 0x1.8p52;
  const double turns = radians * 0x145F306Dp-31;  // The first 29 bits of 1 / 2 pi, so this is exact.
  const double part = turns - (turns + kRounder - kRounder) + radians * 0x1.9391054a7f09dp-32;
  return sine_of_part(cosine ? 0.25 - std::fabs(part) : part);
}

}  // namespace hl::math::elementary

#endif
