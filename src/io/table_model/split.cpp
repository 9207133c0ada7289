#include "io/table_model/split.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "hotloop/error.hpp"
#include "math/shuffle.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Keeps this seed apart from the trainer's.
constexpr std::uint64_t kSplitPurpose = std::uint64_t{1} << 33U;

struct Entry {
  double key;
  std::int64_t row;
};

std::vector<Entry> ordered_rows(const Column& target, std::int64_t rows, std::uint64_t seed) {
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
  return entries;
}

}  // namespace

Split split_rows(const Column& target, std::int64_t rows, double fraction, std::uint64_t seed) {
  if (!(fraction >= 0.0 && fraction < 1.0))
    throw ValueError(text("--validation must be at least 0 and below 1, but is ", fraction));
  const std::vector<Entry> entries = ordered_rows(target, rows, seed);
  const auto is_new = [&](std::size_t i) { return i == 0 || entries[i].key != entries[i - 1].key; };
  std::size_t values = 0;
  for (std::size_t i = 0; i < entries.size(); ++i) values += is_new(i) ? 1 : 0;
  const bool may_be_classes = target.type() == ColumnType::Categorical || 2 * values <= entries.size();

  Split split;
  double owed = 0.5;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    owed += fraction;
    const bool held_out = owed >= 1.0 && !(may_be_classes ? is_new(i) : i == 0);
    if (held_out) owed -= 1.0;
    (held_out ? split.validation : split.training).push_back(entries[i].row);
  }
  std::ranges::sort(split.training);
  std::ranges::sort(split.validation);
  return split;
}

std::vector<std::int64_t> rows_by_target(const Column& target, std::int64_t rows, std::uint64_t seed) {
  std::vector<std::int64_t> order;
  for (const Entry& entry : ordered_rows(target, rows, seed)) order.push_back(entry.row);
  return order;
}

}  // namespace hl::io
