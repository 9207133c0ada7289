// Dates and times, as seconds since 1970 UTC.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hotloop/table.hpp"

namespace hl::io {

constexpr double kSecondsPerDay = 86400.0;

/// With DateOrder::Auto, only a date that can mean one thing. A time without a zone is taken as UTC.
[[nodiscard]] std::optional<double> parse_date(std::string_view cell, DateOrder order);
/// ISO 8601, to the second, without the time at midnight.
[[nodiscard]] std::string format_date(double seconds);

}  // namespace hl::io
