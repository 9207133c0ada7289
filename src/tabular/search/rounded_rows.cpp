#include "tabular/search/rounded_rows.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tabular/encode/version1.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/read/data.hpp"

namespace hl::io {
namespace {

double largest_share_of_two_values(const ColumnData& exact, const ColumnData& narrowed) {
  struct Count {
    std::int64_t rows = 0;
    std::int64_t rounded = 0;
  };
  std::map<double, Count> counts;
  for (std::int64_t row = 0; row < exact.rows; ++row) {
    const double number = exact.numbers[row];
    if (std::isnan(number)) continue;
    Count& count = counts[number];
    ++count.rows;
    count.rounded += narrowed.numbers[row] != number ? 1 : 0;
  }
  std::int64_t most = 0;
  for (const auto& [number, count] : counts) {
    if (count.rounded > 0 && count.rounded < count.rows) most = std::max(most, count.rows);
  }
  return most == 0 ? 0.0 : static_cast<double>(most) / static_cast<double>(exact.rows - exact.missing);
}

}  // namespace

RoundedRows::RoundedRows(const SweepPlan& plan) : planned_bins_(plan.encoding.numeric_bins) {
  const Table narrowed = narrowed_as_version1(plan.table);
  fingerprint_ = fingerprint_of(narrowed, fit_as_version1(narrowed, plan.encoding));
  std::set<std::string> unread{plan.encoder.target().name};
  for (const std::string& column : plan.encoding.drop) unread.insert(plan.table.column(column).name());
  const std::vector<ColumnData>& columns = TableData::of(plan.table).columns;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    read_otherwise_ |= !columns[i].respellings.empty() || columns[i].format.first_year != 0;
    if (columns[i].is_categorical() || unread.contains(columns[i].name)) continue;
    largest_share_ =
        std::max(largest_share_, largest_share_of_two_values(columns[i], TableData::of(narrowed).columns[i]));
  }
}

// A number's two values come apart only if they are the ends of a bin, or of the whole scale.
bool RoundedRows::may_leak_through(int bins) const { return 2 * largest_share_ * std::max(bins, 1) >= 1.0; }

// No encoder has such a bin any more, so a fingerprint that covers one cannot be made again. Nor can one that
// covers two spellings of a category, or short years in another century.
bool RoundedRows::may_have(const Json& fingerprint) const {
  return fingerprint == fingerprint_ || may_leak_through(planned_bins_) || read_otherwise_;
}

bool RoundedRows::vouch_for(const Json& fingerprint, const TableSettings& settings) const {
  return fingerprint == fingerprint_ && !may_leak_through(chosen(settings.numeric_bins));
}

}  // namespace hl::io
