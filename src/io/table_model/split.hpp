// Holds out validation rows.
#pragma once

#include <cstdint>
#include <vector>

#include "hotloop/table.hpp"

namespace hl::io {

/// Each in ascending order. A row without a target is in neither.
struct Split {
  std::vector<std::int64_t> training;
  std::vector<std::int64_t> validation;
};

/// Takes the same share of every class, or of every range of values, and leaves each class a training row.
[[nodiscard]] Split split_rows(const Column& target, std::int64_t rows, double fraction, std::uint64_t seed);

/// The rows that have a target: by target, and at random among equals.
[[nodiscard]] std::vector<std::int64_t> rows_by_target(const Column& target, std::int64_t rows,
                                                       std::uint64_t seed);

}  // namespace hl::io
