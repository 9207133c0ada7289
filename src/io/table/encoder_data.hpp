// What an Encoder is a handle to, and the steps of fitting one.
#pragma once

#include <cmath>

#include "hotloop/encoder.hpp"
#include "io/table/schema.hpp"

namespace hl::io {

struct EncoderData {
  Schema schema;
  /// The schema's inputs.
  std::vector<InputColumn> columns;
  std::vector<Feature> features;
  TargetColumn target;
  /// For labels that are numbers, their label_key in ascending order, so that 1.0 matches 1.
  std::vector<double> class_keys;
  std::vector<std::string> notes;

  /// As Encoder::fit, but reads the columns that `whole` reads, whatever these rows make of them.
  [[nodiscard]] static Encoder fit_like(const Encoder& whole, const Table& table, Encoder::Rows rows,
                                        const EncoderOptions& options) {
    return whole.refit(table, rows, options);
  }
};

/// Whether a number can take part in statistics. Past fp32's range, its square might overflow.
[[nodiscard]] inline bool is_tame(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max();
}

/// The same for a number whether or not its column narrowed it.
[[nodiscard]] inline double label_key(double value) {
  return value == std::floor(value) || !is_tame(value) ? value : static_cast<float>(value);
}

[[nodiscard]] inline bool is_missing(const ColumnData& column, std::int64_t row) {
  return column.is_categorical() ? column.codes[row] == Dictionary::kAbsent : std::isnan(column.numbers[row]);
}

[[nodiscard]] std::vector<std::int64_t> all_rows(const TableData& table);
void check_encoder_options(const EncoderOptions& options);
void check_rows(const TableData& table, Encoder::Rows rows);
/// Throws the column's problem, if it has one.
void require_sound(const ColumnData& column);
/// Throws for an infinite target.
[[nodiscard]] double target_value(const TableData& table, const ColumnData& column, std::int64_t row);

/// Sets the target and its class keys, and notes the task. Every row has a target.
void fit_target(const TableData& table, const ColumnData& column, Encoder::Rows rows, Task task,
                EncoderData& encoder);

/// The features of one column. Their `column` is left unset.
struct ColumnFit {
  std::vector<Feature> features;
  /// The end of a sentence that starts with the column's name: why there are no features, or what to know.
  std::string note;
};

[[nodiscard]] ColumnFit fit_numbers(const ColumnData& column, Encoder::Rows rows, int bins);
/// Unless it is `wanted`, a column of identifiers or free text gets no features.
[[nodiscard]] ColumnFit fit_categories(const ColumnData& column, Encoder::Rows rows, int max_categories,
                                       bool wanted);
/// Whether a numeric column only tells rows apart. `first` says that it is the table's first.
[[nodiscard]] bool numbers_identify_rows(const ColumnData& column, Encoder::Rows rows, bool first);

/// The words of a name such as "PassengerId" or "row_no", in lower case.
[[nodiscard]] std::vector<std::string> name_words(std::string_view name);

}  // namespace hl::io
