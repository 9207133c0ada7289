// IEEE half precision, which files may hold and tensors do not.
#pragma once

#include <cmath>
#include <cstdint>

namespace hl::io {

[[nodiscard]] inline float from_half(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024.0F, exponent - 25);
  if (exponent == 31) size = fraction == 0.0F ? HUGE_VALF : NAN;
  return (bits >> 15) != 0 ? -size : size;
}

}  // namespace hl::io
