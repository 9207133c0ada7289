#include "io/table_model/split.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "hotloop/error.hpp"
#include "io/table/version1.hpp"
#include "math/shuffle.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Keeps this seed apart from the trainer's.
constexpr std::uint64_t kSplitPurpose = std::uint64_t{1} << 33U;

/// Holds out rows at even distances, but none that `must_train`. The higher `owed`, from 0 to 1, the earlier
/// comes the first.
template <class MustTrain>
Split deal_rows(Encoder::Rows order, double fraction, double owed, MustTrain must_train) {
  if (!(fraction >= 0.0 && fraction < 1.0))
    throw ValueError(text("--validation must be at least 0 and below 1, but is ", fraction));
  Split split;
  for (std::size_t i = 0; i < order.size(); ++i) {
    owed += fraction;
    const bool is_last_hope = split.training.empty() && i + 1 == order.size();
    const bool held_out = owed >= 1.0 && !is_last_hope && !must_train(i);
    if (held_out) owed -= 1.0;
    (held_out ? split.validation : split.training).push_back(order[i]);
  }
  std::ranges::sort(split.training);
  std::ranges::sort(split.validation);
  return split;
}

}  // namespace

std::vector<std::int64_t> rows_by_target(const Column& target, std::int64_t rows, std::uint64_t seed) {
  struct Entry {
    double key;
    std::int64_t row;
  };
  std::unordered_map<std::string, double> codes{{"", NAN}};
  const auto key_of = [&](std::int64_t row) {
    if (target.type() != ColumnType::Categorical) return target.number(row);
    return codes.try_emplace(target.text(row), static_cast<double>(codes.size())).first->second;
  };
  const math::Shuffle shuffle(rows);
  const std::uint64_t key = math::derive_seed(seed, kSplitPurpose);
  std::vector<Entry> entries;
  for (std::int64_t i = 0; i < rows; ++i) {
    const std::int64_t row = shuffle.at(i, key);
    if (const double value = key_of(row); !std::isnan(value)) entries.push_back({value, row});
  }
  std::ranges::stable_sort(entries, {}, &Entry::key);
  std::vector<std::int64_t> order(entries.size());
  std::ranges::transform(entries, order.begin(), &Entry::row);
  return order;
}

bool starts_a_value(const Column& target, Encoder::Rows order, std::size_t i) {
  if (i == 0) return true;
  if (target.type() == ColumnType::Categorical) return target.text(order[i]) != target.text(order[i - 1]);
  return target.number(order[i]) != target.number(order[i - 1]);
}

Split split_rows(const Column& target, Encoder::Rows order, Task task, double fraction, std::uint64_t seed) {
  if (task == Task::Classify)
    return deal_rows(order, fraction, 0.5, [&](std::size_t i) { return starts_a_value(target, order, i); });
  // A fixed start would never reach the largest amounts, which have the largest errors.
  const std::uint64_t bits = math::derive_seed(math::derive_seed(seed, kSplitPurpose), order.size());
  const double start = static_cast<double>(bits >> 11U) * 0x1p-53;
  return deal_rows(order, fraction, start, [](std::size_t /*i*/) { return false; });
}

Split split_rows_as_version1(const Table& table, const std::string& target, double fraction,
                             std::uint64_t seed) {
  const Column column = narrowed_as_version1(table).column(target);
  const std::vector<std::int64_t> order = rows_by_target(column, table.rows(), seed);
  std::size_t values = 0;
  for (std::size_t i = 0; i < order.size(); ++i) values += starts_a_value(column, order, i) ? 1 : 0;
  const bool as_classes = column.type() == ColumnType::Categorical || 2 * values <= order.size();
  return deal_rows(order, fraction, 0.5,
                   [&](std::size_t i) { return as_classes ? starts_a_value(column, order, i) : i == 0; });
}

}  // namespace hl::io
