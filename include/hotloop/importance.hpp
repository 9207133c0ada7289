// Which columns a table model relies on, and how its answers follow them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hotloop/table_model.hpp"

namespace hl {

struct ImportanceOptions {
  /// If unset, `usual_metric`.
  std::optional<Metric> metric{};
  /// Shuffles of each column.
  std::int64_t repeats = 5;
  /// Of more rows than this, as many are drawn at random.
  std::int64_t max_rows = 5000;
  std::uint64_t seed = 0;
  PredictOptions predicting{};
};

struct Importance {
  std::string column{};
  /// How much worse the metric is once the column is shuffled: the mean over the shuffles.
  double mean = 0.0;
  /// The standard deviation over the shuffles.
  double deviation = 0.0;
};

/// For each column that the model reads, the most important first. Give it rows that were not trained on.
/// Columns that say the same stand in for each other, and each then seems to matter less.
/// Throws DataError if the rows do not define the metric.
[[nodiscard]] std::vector<Importance> permutation_importance(const TableModel& model, const Table& table,
                                                             Encoder::Rows rows,
                                                             const ImportanceOptions& options = {});
[[nodiscard]] std::vector<Importance> permutation_importance(const TableModel& model, const Table& table,
                                                             const ImportanceOptions& options = {});

/// The model's mean answer if every row had one value in a column.
struct Effect {
  /// As Column::text spells it.
  std::string value{};
  /// As Column::number gives it; NaN for a category.
  double number = 0.0;
  /// For each class its probability, or for each target its amount.
  std::vector<double> answers{};
};

/// At up to `values` quantiles of the column among `rows`, or at as many of its most frequent categories.
/// Throws ValueError unless the model reads a column of that name.
[[nodiscard]] std::vector<Effect> partial_dependence(const TableModel& model, const Table& table,
                                                     Encoder::Rows rows, std::string_view column,
                                                     std::int64_t values = 16,
                                                     const PredictOptions& options = {});

}  // namespace hl
