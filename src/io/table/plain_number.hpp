// The numbers that fill most tables. This is in a header so that it joins the loop over a column's cells.
#pragma once

#include <fast_float/fast_float.h>

#include <cmath>
#include <string_view>

namespace hl::io {

/// As parse_plain_number, but without a plus sign.
[[gnu::flatten]] inline bool parse_float(std::string_view cell, char decimal, double& value) {
  const char* const last = std::to_address(cell.end());
  const auto [end, error] =
      fast_float::from_chars_advanced(std::to_address(cell.begin()), last, value,
                                      fast_float::parse_options(fast_float::chars_format::general, decimal));
  // Out of a double's range, it is far more likely a code such as 12e4567.
  return error == std::errc{} && end == last && std::isfinite(value);
}

}  // namespace hl::io
