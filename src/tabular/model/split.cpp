#include "tabular/model/split.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "hotloop/error.hpp"
#include "math/shuffle.hpp"
#include "tabular/encode/version1.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Keeps this seed apart from the trainer's.
constexpr std::uint64_t kSplitPurpose = std::uint64_t{1} << 33U;

/// `is_held_out` is asked once for each place in `order`, in turn.
template <class IsHeldOut>
Split split_by(Encoder::Rows order, IsHeldOut is_held_out) {
  Split split;
  for (std::size_t i = 0; i < order.size(); ++i)
    (is_held_out(i) ? split.validation : split.training).push_back(order[i]);
  std::ranges::sort(split.training);
  std::ranges::sort(split.validation);
  return split;
}

/// Holds out rows at even distances, but none that `must_train`.
template <class MustTrain>
Split split_evenly(Encoder::Rows order, double fraction, MustTrain must_train) {
  double owed = 0.5;
  return split_by(order, [&](std::size_t i) {
    owed += fraction;
    if (owed < 1.0 || must_train(i)) return false;
    owed -= 1.0;
    return true;
  });
}

/// Cuts `order` into `count` stretches and draws a place in each. The few largest amounts make most of a
/// skewed target's error, so of several draws this takes the one whose variance is nearest to that of all
/// rows.
std::vector<std::size_t> draw_places(const Column& target, Encoder::Rows order, std::size_t count,
                                     std::uint64_t seed) {
  const double mean = target.mean();
  const auto square_at = [&](std::size_t place) {
    const double distance = target.number(order[place]) - mean;
    return distance * distance;
  };
  double variance = 0.0;
  for (std::size_t i = 0; i < order.size(); ++i) variance += square_at(i) / static_cast<double>(order.size());

  std::vector<std::size_t> best;
  double least_gap = 0.0;
  for (std::size_t draw = 0; draw < std::clamp<std::size_t>(100'000 / count, 1, 32); ++draw) {
    std::vector<std::size_t> places(count);
    double gap = variance;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t first = i * order.size() / count;
      const std::size_t end = (i + 1) * order.size() / count;
      places[i] = first + math::derive_seed(math::derive_seed(seed, draw), i) % (end - first);
      gap -= square_at(places[i]) / static_cast<double>(count);
    }
    if (draw > 0 && !(std::abs(gap) < least_gap)) continue;
    best = std::move(places);
    least_gap = std::abs(gap);
  }
  return best;
}

}  // namespace

std::vector<std::int64_t> drawn_from(Encoder::Rows rows, std::int64_t most, std::uint64_t seed) {
  std::vector<std::int64_t> drawn(rows.begin(), rows.end());
  const std::size_t count = std::min(std::ssize(rows), most);
  for (std::size_t i = 0; i < count; ++i)
    std::swap(drawn[i], drawn[i + math::derive_seed(seed, i) % (drawn.size() - i)]);
  drawn.resize(count);
  return drawn;
}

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

void require_fraction(double fraction) {
  if (!(fraction >= 0.0 && fraction < 1.0))
    throw ValueError(text("--validation must be at least 0 and below 1, but is ", fraction));
}

void require_some_weight(const Tensor& weights, const Encoder& encoder, std::string_view row) {
  if (weights.defined() && weights.numel() > 0 && std::ranges::max(weights.to_vector()) == 0)
    throw DataError(text("the weight ", quote(encoder.weight()), " is 0 in every ", row));
}

Split split_rows(const Column& target, Encoder::Rows order, Task task, double fraction, std::uint64_t seed) {
  require_fraction(fraction);
  const std::int64_t count = std::min<std::int64_t>(
      std::llround(fraction * static_cast<double>(order.size())), std::ssize(order) - 1);
  if (task == Task::Classify || target.type() == ColumnType::Categorical || count <= 0)
    return split_evenly(order, fraction, [&](std::size_t i) { return starts_a_value(target, order, i); });
  std::vector<bool> held_out(order.size());
  for (const std::size_t place :
       draw_places(target, order, count, math::derive_seed(seed, kSplitPurpose + 1)))
    held_out[place] = true;
  return split_by(order, [&](std::size_t i) -> bool { return held_out[i]; });
}

Split split_rows_as_version1(const Table& table, const std::string& target, double fraction,
                             std::uint64_t seed) {
  const Column column = narrowed_as_version1(table).column(target);
  const std::vector<std::int64_t> order = rows_by_target(column, table.rows(), seed);
  std::size_t values = 0;
  for (std::size_t i = 0; i < order.size(); ++i) values += starts_a_value(column, order, i) ? 1 : 0;
  const bool as_classes = column.type() == ColumnType::Categorical || 2 * values <= order.size();
  return split_evenly(order, fraction,
                      [&](std::size_t i) { return as_classes ? starts_a_value(column, order, i) : i == 0; });
}

}  // namespace hl::io
