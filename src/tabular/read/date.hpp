// Dates and times, as seconds since 1970 UTC.
#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>

#include "hotloop/table.hpp"

namespace hl::io {

constexpr double kSecondsPerDay = 86400.0;

/// Where POSIX starts the years of two digits.
constexpr int kPosixFirstYear = 1969;
constexpr int kLastFirstYear = 9900;

struct Date {
  double seconds = 0.0;
  int year = 0;
  /// The cell gives two digits of the year.
  bool short_year = false;
  /// The cell gives a month, which stands for its first day.
  bool no_day = false;
};

/// With DateOrder::Auto, only a date that can mean one thing. A time without a zone is taken as UTC.
[[nodiscard]] std::optional<Date> parse_date(std::string_view cell, DateOrder order,
                                             int first_year = kPosixFirstYear);
/// ISO 8601, to the second, without the time at midnight.
[[nodiscard]] std::string format_date(double seconds);
[[nodiscard]] int year_of(double seconds);

/// The years of a column, from which follows the century of those that have two digits.
class Years {
 public:
  void add(const Date& date);
  /// The first of the hundred years that keep the column closest together, and leave it room on either side.
  [[nodiscard]] int first_year() const;

 private:
  std::bitset<100> short_;
  // Of those with four digits.
  int earliest_ = 9999;
  int latest_ = 0;
};

}  // namespace hl::io
