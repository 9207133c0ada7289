// How the exports take a row: its numbers and dates in one list, and its categories in another.
#pragma once

#include <set>

#include "hotloop/encoder.hpp"

namespace hl::io {

struct RawColumns {
  /// A value that stands for a missing cell: in the columns of dates, or in the other numbers.
  struct Sentinel {
    bool for_dates;
    double value;

    auto operator<=>(const Sentinel&) const = default;
  };

  explicit RawColumns(const Encoder& encoder);

  // The names in each list.
  std::vector<std::string> numbers;
  std::vector<std::string> categories;
  // For each of the encoder's columns, its list and its place there.
  std::vector<bool> is_category;
  std::vector<std::int64_t> place;

  std::vector<bool> is_date;  ///< For each of `numbers`.
  // The names of the dates, and of those that the training file spelled with the day before the month.
  std::vector<std::string> dates;
  std::vector<std::string> day_first;
  /// None unless there is a column for it.
  std::set<Sentinel> sentinels;
};

}  // namespace hl::io
