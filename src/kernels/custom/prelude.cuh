// What a HOTLOOP_FUNCTION may count on. NVRTC has the math functions, but no <cmath> to name them in std.
#pragma once

#ifdef __CUDACC_RTC__
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)
#define HUGE_VALF INFINITY
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

namespace hl {
struct UpdateStep {  // As in hotloop/custom.hpp.
  float lr;
  float weight_decay;
  float number;
};
}  // namespace hl
using hl::UpdateStep;

using int32_t = int;
using uint32_t = unsigned;

/// Stands in for pow, whose fast form is NaN for every negative base.
inline float signed_power(float x, float y) {
  if (y == 0.0F || y == 2.0F || y == 3.0F) return y == 0.0F ? 1.0F : y == 2.0F ? x * x : x * x * x;
  const float size = powf(fabsf(x), y);
  if (!(x < 0.0F)) return size;
  return y != floorf(y) ? NAN : 0.5F * y == floorf(0.5F * y) ? size : -size;
}

namespace std {
using ::abs, ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign, ::cos,
    ::cosh, ::erf, ::erfc, ::exp, ::exp2, ::expm1, ::fabs, ::fdim, ::floor, ::fma, ::fmax, ::fmin, ::fmod,
    ::hypot, ::int32_t, ::isfinite, ::isinf, ::isnan, ::ldexp, ::lgamma, ::log, ::log10, ::log1p, ::log2,
    ::max, ::min, ::nearbyint, ::remainder, ::rint, ::round, ::signbit, ::signed_power, ::sin, ::sinh, ::sqrt,
    ::tan, ::tanh, ::tgamma, ::trunc, ::uint32_t;
inline float lerp(float a, float b, float t) { return a + t * (b - a); }
}  // namespace std
#endif
