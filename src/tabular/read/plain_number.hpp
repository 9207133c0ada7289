// The numbers that fill most tables. This is in a header so that it joins the loop over a column's cells.
#pragma once

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "tabular/read/cell.hpp"

namespace hl::io {

[[gnu::flatten]] inline bool parse_long_float(std::string_view cell, char decimal, double& value) {
  const char* const last = std::to_address(cell.end());
  const auto [end, error] =
      fast_float::from_chars_advanced(std::to_address(cell.begin()), last, value,
                                      fast_float::parse_options(fast_float::chars_format::general, decimal));
  // Out of a double's range, it is far more likely a code such as 12e4567.
  return error == std::errc{} && end == last && std::isfinite(value);
}

/// As parse_plain_number, but without a plus sign. Short decimals go round the library, which would take a
/// sixth more instructions to read a table of them.
[[gnu::always_inline]] inline bool parse_float(std::string_view cell, char decimal, double& value) {
  static constexpr std::array kPowers{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11};
  if (cell.empty() || cell.size() > kPowers.size() || !is_digit(cell.back()))
    return parse_long_float(cell, decimal, value);
  const bool negative = cell[0] == '-';
  std::int64_t digits = 0;
  std::size_t at = negative ? 1 : 0;
  for (; at < cell.size() && is_digit(cell[at]); ++at) digits = digits * 10 + (cell[at] - '0');
  if (at < cell.size() && cell[at] == decimal) ++at;
  const double divisor = kPowers[cell.size() - std::max<std::size_t>(at, 1)];
  for (; at < cell.size() && is_digit(cell[at]); ++at) digits = digits * 10 + (cell[at] - '0');
  if (at < cell.size()) return parse_long_float(cell, decimal, value);
  // Two doubles that are exact have a correctly rounded quotient. A branch on the sign would be mispredicted.
  value = static_cast<double>(digits) / divisor * (1 - 2 * static_cast<int>(negative));
  return true;
}

}  // namespace hl::io
