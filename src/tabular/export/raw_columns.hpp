// How the exports take a row: its numbers and dates in one list, and its categories in another.
#pragma once

#include <map>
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
  // The names of the dates, and of those in which an ambiguous cell has the day before the month.
  std::vector<std::string> dates;
  std::vector<std::string> day_first;
  /// For each date, the first of the hundred years that two digits stand for.
  std::map<std::string, int> first_years;
  /// None unless there is a column for it.
  std::set<Sentinel> sentinels;
  /// For each feature of a column of categories, every cell that gives it a value. Empty for the other
  /// features.
  std::vector<std::vector<std::string>> spellings;
  /// Those values.
  std::vector<std::vector<double>> values;
};

}  // namespace hl::io
