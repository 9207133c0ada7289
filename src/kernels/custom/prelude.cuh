// What a HOTLOOP_FUNCTION may count on. NVRTC has the math functions, but no <cmath> to name them in std.
#pragma once

#ifdef __CUDACC_RTC__
namespace std {
using ::abs, ::acos, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign, ::cos, ::cosh,
    ::erf, ::erfc, ::exp, ::exp2, ::expm1, ::fabs, ::floor, ::fma, ::fmax, ::fmin, ::fmod, ::hypot, ::lgamma,
    ::log, ::log10, ::log1p, ::log2, ::max, ::min, ::pow, ::round, ::sin, ::sinh, ::sqrt, ::tan, ::tanh,
    ::trunc;
}
#endif
