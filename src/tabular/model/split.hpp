// Holds out validation rows.
#pragma once

#include <cstdint>
#include <vector>

#include "hotloop/table_training.hpp"

namespace hl::io {

using Split = TableSplit;

/// Up to `most` of the rows, in a random order.
[[nodiscard]] std::vector<std::int64_t> drawn_from(Encoder::Rows rows, std::int64_t most, std::uint64_t seed);

/// The rows that have a target: by target, and at random among equals.
[[nodiscard]] std::vector<std::int64_t> rows_by_target(const Column& target, std::int64_t rows,
                                                       std::uint64_t seed);

/// The same for the rows that have all of the settings' targets, by the first.
[[nodiscard]] std::vector<std::int64_t> rows_by_target(const Table& table, const TableSettings& settings);

/// Throws ValueError if the settings hold out rows in more than one way, or by a column that cannot serve.
void require_one_split(const Table& table, const TableSettings& settings);

/// Holds out about `validation` of `rows`: whole groups under `group`, or the latest under `time`.
[[nodiscard]] Split split_by_column(const Table& table, const TableSettings& settings, Encoder::Rows rows);

/// Whether row `i` of that `order` is the first with its target.
[[nodiscard]] bool starts_a_value(const Column& target, Encoder::Rows order, std::size_t i);

void require_fraction(double fraction);

/// Throws DataError if there are weights and all are 0. `row` says which rows they are of.
void require_some_weight(const Tensor& weights, const Encoder& encoder, std::string_view row);

/// Takes the same share of every class, or of every range of amounts, from the `order` of rows_by_target.
/// Each class keeps a training row, whereas an amount need not.
[[nodiscard]] Split split_rows(const Column& target, Encoder::Rows order, Task task, double fraction,
                               std::uint64_t seed);

/// The split of a stored run of version 1, which treats amounts that repeat as classes.
[[nodiscard]] Split split_rows_as_version1(const Table& table, const std::string& target, double fraction,
                                           std::uint64_t seed);

}  // namespace hl::io
