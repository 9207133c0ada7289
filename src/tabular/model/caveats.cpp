#include "tabular/model/caveats.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

#include "math/random.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// The lowest and the highest of `sorted` that no wide gap cuts off from the bulk.
std::pair<double, double> usual_range(const std::vector<double>& sorted) {
  // A gap is wide if it is this many times the range of all that lies within it.
  constexpr double kReach = 3.0;
  std::vector<double> values;
  std::ranges::unique_copy(sorted, std::back_inserter(values));
  if (values.size() < 3) return {values.front(), values.back()};
  // The bulk is most of the rows, and most of the different values too, lest it be a usual zero alone.
  const std::size_t rare_rows = std::max<std::size_t>(sorted.size() / 4, 1);
  const std::size_t rare_values = std::max<std::size_t>(values.size() / 10, 1);
  auto low = std::ranges::lower_bound(values, std::min(sorted[rare_rows], values[rare_values]));
  auto high =
      std::ranges::lower_bound(values, std::max(sorted.rbegin()[static_cast<std::ptrdiff_t>(rare_rows)],
                                                values[values.size() - 1 - rare_values]));
  while (true) {
    const double below = low == values.begin() ? HUGE_VAL : *low - low[-1];
    const double above = high + 1 == values.end() ? HUGE_VAL : high[1] - *high;
    if (low != high && !(std::min(below, above) < kReach * (*high - *low))) return {*low, *high};
    if (below < above) {
      --low;
    } else {
      ++high;
    }
  }
}

struct HashedRow {
  std::int64_t row;
  std::uint64_t hash = 0;
};

void mix_in(const ColumnData& column, std::vector<HashedRow>& rows) {
  // By their words, since each table has its own codes.
  std::vector<std::uint64_t> words(column.is_categorical() ? column.words.size() : 0);
  for (std::int32_t code = 0; code < std::ssize(words); ++code)
    words[code] = std::hash<std::string_view>()(column.words[code]);
  for (auto& [row, hash] : rows) {
    const std::uint64_t cell = is_missing(column, row)   ? 1
                               : column.is_categorical() ? words[column.codes[row]]
                                                         : std::bit_cast<std::uint64_t>(column.numbers[row]);
    hash = math::derive_seed(hash, cell);
  }
}

/// Keeps those of `rows` whose hash is also one of the `others`'.
void keep_shared(std::vector<HashedRow>& rows, const std::vector<HashedRow>& others) {
  std::unordered_set<std::uint64_t> known;
  for (const HashedRow& other : others) known.insert(other.hash);
  std::erase_if(rows, [&](const HashedRow& own) { return !known.contains(own.hash); });
}

}  // namespace

void note_far_targets(const Column& target, Encoder::Rows order, std::vector<std::string>& notes) {
  if (order.size() < 10) return;
  std::vector<double> sorted(order.size());
  std::ranges::transform(order, sorted.begin(), [&](std::int64_t row) { return target.number(row); });
  const auto [low, high] = usual_range(sorted);
  const auto first = static_cast<std::size_t>(std::ranges::lower_bound(sorted, low) - sorted.begin());
  const auto end = static_cast<std::size_t>(std::ranges::upper_bound(sorted, high) - sorted.begin());
  std::vector<std::int64_t> far;
  for (const Encoder::Rows tail : {order.first(first), order.subspan(end)})
    far.insert(far.end(), tail.begin(), tail.end());
  if (far.empty()) return;

  constexpr std::size_t kMostNamed = 5;
  std::ranges::sort(far);
  std::string named;
  for (const std::int64_t row : std::span(far).first(std::min(far.size(), kMostNamed)))
    named += text(named.empty() ? "" : ", ", target.text(row), " in data row ", row + 1);
  if (far.size() > kMostNamed) named += text(" and as far out in ", far.size() - kMostNamed, " more");
  notes.push_back(text("The target ", quote(target.name()), " is ", named, ", while all other rows lie from ",
                       target.text(order[first]), " to ", target.text(order[end - 1]),
                       ". Such values rule the training and the score; if they stand for missing ones, pass "
                       "--missing with their spelling."));
}

void note_lone_classes(const Column& target, Encoder::Rows order, std::vector<std::string>& notes) {
  std::vector<std::string> lone;
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (starts_a_value(target, order, i) && (i + 1 == order.size() || starts_a_value(target, order, i + 1)))
      lone.push_back(target.text(order[i]));
  }
  if (lone.empty()) return;
  notes.push_back(text("A class of one row cannot be held out, so the validation score leaves out ",
                       quote_list(lone), ": ", lone.size(), " of ", order.size(),
                       " rows. Expect as large a share of new rows to have a class that the model lacks."));
}

void note_split(const Table& table, const TableSettings& settings, const Split& split,
                std::vector<std::string>& notes) {
  if (split.validation.empty() || (settings.group.empty() && settings.time.empty())) return;
  const Column column = table.column(settings.group.empty() ? settings.time : settings.group);
  if (settings.group.empty()) {
    const std::int64_t first =
        std::ranges::min(split.validation, {}, [&](std::int64_t row) { return column.number(row); });
    notes.push_back(text("Held out the ", split.validation.size(), " rows whose ", quote(column.name()),
                         " is ", column.text(first), " or later. The model does not train on them."));
    return;
  }
  std::unordered_set<std::string> groups;
  for (const std::int64_t row : split.validation) groups.insert(column.text(row));
  notes.push_back(text("Held out ", groups.size(), groups.size() == 1 ? " whole group" : " whole groups",
                       " of ", quote(column.name()), ", with ", split.validation.size(),
                       " rows. That column is no input."));
}

void note_no_calibration(const TableSettings& settings, std::vector<std::string>& notes) {
  const bool needs_threshold = settings.metric == Metric::F1 || settings.metric == Metric::BalancedAccuracy;
  notes.push_back(
      text("Without validation rows, the probabilities are not calibrated",
           settings.balance.value_or(false) ? "; under --balance they overstate the rare classes" : "",
           needs_threshold ? ", and --metric changes no prediction." : "."));
}

void note_repeated_rows(const Table& table, const Table& other, const Encoder& encoder, const Split& split,
                        std::vector<std::string>& notes) {
  const auto read_in = [&](const Table& own) {
    std::vector<const ColumnData*> columns = EncoderData::of(encoder).inputs_in(own);
    for (const ColumnData* target : EncoderData::of(encoder).targets_in(own)) columns.push_back(target);
    return columns;
  };
  const std::vector<const ColumnData*> ours = read_in(table);
  const std::vector<const ColumnData*> theirs = read_in(other);
  std::vector<HashedRow> training;
  std::vector<HashedRow> held_out;
  training.reserve(split.training.size());
  held_out.reserve(split.validation.size());
  for (const std::int64_t row : split.training) training.push_back({row});
  for (const std::int64_t row : split.validation) held_out.push_back({row});

  for (std::size_t i = 0; i < ours.size(); ++i) {
    mix_in(*ours[i], training);
    mix_in(*theirs[i], held_out);
    // A few columns tell most rows apart, which spares reading their others.
    if (i % 16 == 3) keep_shared(training, held_out);
  }
  keep_shared(training, held_out);
  keep_shared(held_out, training);
  // Fewer than one in a hundred move no score.
  if (held_out.empty() || 100 * held_out.size() < split.validation.size()) return;
  notes.push_back(text(held_out.size(), " of ", split.validation.size(), " held-out rows, such as data row ",
                       held_out[0].row + 1,
                       ", are duplicates of training rows. Unless new rows repeat old ones as often, the "
                       "validation score is too good."));
}

}  // namespace hl::io
