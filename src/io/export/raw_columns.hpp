// How the exports take a row: its numbers and dates in one list, and its categories in another.
#pragma once

#include "hotloop/encoder.hpp"

namespace hl::io {

struct RawColumns {
  explicit RawColumns(const Encoder& encoder) {
    for (const InputColumn& column : encoder.columns()) {
      is_category.push_back(column.type == ColumnType::Categorical);
      std::vector<std::string>& names = is_category.back() ? categories : numbers;
      place.push_back(std::ssize(names));
      names.push_back(column.name);
    }
  }

  // The names in each list.
  std::vector<std::string> numbers;
  std::vector<std::string> categories;
  // For each of the encoder's columns, its list and its place there.
  std::vector<bool> is_category;
  std::vector<std::int64_t> place;
};

}  // namespace hl::io
