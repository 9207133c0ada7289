#include "tabular/encode/guide.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace hl::io {
namespace {

std::vector<std::vector<double>> class_marks(const ColumnData& column, Encoder::Rows rows) {
  const std::vector<std::int32_t> usual = usual_codes(column);
  std::vector<double> labels;
  labels.reserve(rows.size());
  std::map<double, std::int64_t> counts;
  for (const std::int64_t row : rows) {
    labels.push_back(column.is_categorical() ? usual[column.codes[row]] : label_key(column.numbers[row]));
    ++counts[labels.back()];
  }
  std::vector<std::pair<double, std::int64_t>> classes(counts.begin(), counts.end());
  std::ranges::stable_sort(classes, std::greater(), [](const auto& own) { return own.second; });
  classes.resize(classes.size() <= 2 ? 1 : std::min(classes.size(), GuideSums::kWidest));
  std::vector<std::vector<double>> marks;
  for (const auto& [label, count] : classes) {
    marks.emplace_back().reserve(rows.size());
    for (const double own : labels) marks.back().push_back(own == label ? 1.0 : 0.0);
  }
  return marks;
}

}  // namespace

std::vector<std::int32_t> usual_codes(const ColumnData& column) {
  std::vector<std::int32_t> usual(column.words.size());
  std::iota(usual.begin(), usual.end(), 0);
  for (const auto& [from, to] : column.respellings) usual[from] = to;
  return usual;
}

Guide::Guide(const TableData& table, const EncoderData& encoder, Encoder::Rows rows)
    : weights(rows.size(), 1.0F) {
  std::vector<std::vector<double>> targets;
  for (const Schema::Entry& entry : encoder.schema.entries) {
    if (entry.role != Schema::Role::Target && entry.role != Schema::Role::Weight) continue;
    const ColumnData& column = *std::ranges::find(table.columns, entry.name, &ColumnData::name);
    if (entry.role == Schema::Role::Weight) {
      // A weight that makes no sense is reported when the rows are encoded.
      std::ranges::transform(rows, weights.begin(), [&](std::int64_t row) {
        const double weight = column.numbers[row];
        return weight > 0 && is_tame(weight) ? static_cast<float>(weight) : 0.0F;
      });
    } else if (encoder.target.task == Task::Classify) {
      targets = class_marks(column, rows);
    } else if (targets.size() < GuideSums::kWidest) {
      targets.emplace_back().reserve(rows.size());
      for (const std::int64_t row : rows) targets.back().push_back(target_value(table, column, row));
    }
  }
  const auto count = static_cast<double>(rows.size());
  const double mean_weight = std::accumulate(weights.begin(), weights.end(), 0.0) / count;
  for (float& weight : weights) weight = mean_weight > 0 ? static_cast<float>(weight / mean_weight) : 0.0F;

  width = targets.size();
  values.resize(rows.size() * width);
  for (std::size_t i = 0; i < width; ++i) {
    const std::vector<double>& own = targets[i];
    const double mean = std::inner_product(own.begin(), own.end(), weights.begin(), 0.0) / count;
    double variance = 0.0;
    for (std::size_t row = 0; row < own.size(); ++row)
      variance += weights[row] * std::pow(own[row] - mean, 2) / count;
    const double scale = variance > 0 ? 1 / std::sqrt(variance) : 0.0;
    // The limit keeps a few far-out rows from deciding everything.
    for (std::size_t row = 0; row < own.size(); ++row)
      values[row * width + i] = static_cast<float>(std::clamp((own[row] - mean) * scale, -10.0, 10.0));
  }
}

}  // namespace hl::io
