// Holds out rows by group or by time, and deals rows into folds.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "formats/file.hpp"
#include "math/random.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/model/split.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace io {
namespace {

/// Rows that are held out together.
using Bundle = std::vector<std::int64_t>;

const ColumnData& column_for(const Table& table, const std::string& name, const char* flag) {
  const TableData& data = TableData::of(table);
  const ColumnData& column = data.columns[find_column(data.names(), name, flag)];
  require_sound(column);
  return column;
}

/// The rows of each time from the earliest on, or of each group in a seeded order. There are at least
/// `least`.
std::vector<Bundle> bundles_of(const Table& table, const TableSettings& settings, Encoder::Rows rows,
                               std::int64_t least) {
  const bool by_time = settings.group.empty();
  const char* flag = by_time ? "--time" : "--group";
  const ColumnData& column = column_for(table, by_time ? settings.time : settings.group, flag);
  // A category that is spelled in several ways is one group.
  std::vector<std::int32_t> usual(column.is_categorical() ? column.words.size() : 0);
  for (std::int32_t code = 0; code < std::ssize(usual); ++code) usual[code] = code;
  for (const auto& [from, to] : column.respellings) usual[from] = to;
  std::map<double, Bundle> by_value;
  for (const std::int64_t row : rows) {
    if (is_missing(column, row)) {
      throw file_error(TableData::of(table).path,
                       text(flag, " needs a value in every row that has a target, but ", quote(column.name),
                            " is missing in data row ", row + 1));
    }
    by_value[column.is_categorical() ? usual[column.codes[row]] : column.numbers[row]].push_back(row);
  }
  if (std::ssize(by_value) < least) {
    throw ValueError(text(flag, " needs at least ", least, " different values here, but ", quote(column.name),
                          " has ", by_value.size()));
  }
  std::vector<Bundle> bundles;
  bundles.reserve(by_value.size());
  for (auto& [value, own] : by_value) bundles.push_back(std::move(own));
  if (by_time) return bundles;
  const std::uint64_t seed = chosen(settings.seed);
  std::ranges::stable_sort(bundles, {}, [&](const Bundle& own) { return math::derive_seed(seed, own[0]); });
  return bundles;
}

void add_bundle(std::vector<std::int64_t>& rows, const Bundle& bundle) {
  rows.insert(rows.end(), bundle.begin(), bundle.end());
}

/// Each group joins the fold that has the fewest rows so far, the largest groups first.
std::vector<Bundle> parts_by_group(std::vector<Bundle> groups, std::int64_t count) {
  std::ranges::stable_sort(groups, std::greater(),
                           [](const Bundle& own) { return std::bit_width(own.size()); });
  std::vector<Bundle> parts(count);
  for (const Bundle& group : groups)
    add_bundle(*std::ranges::min_element(parts, {}, [](const Bundle& own) { return own.size(); }), group);
  return parts;
}

/// Successive periods with about as many rows each, none of them empty.
std::vector<Bundle> parts_by_time(const std::vector<Bundle>& times, std::int64_t count, std::int64_t rows) {
  std::vector<Bundle> parts(1);
  for (std::int64_t i = 0; i < std::ssize(times); ++i) {
    const std::int64_t to_come = count - std::ssize(parts);
    const std::int64_t held = std::ssize(parts.back());
    const bool is_full = (2 * held + std::ssize(times[i])) * (to_come + 1) > 2 * rows;
    if (held > 0 && to_come > 0 && (is_full || std::ssize(times) - i == to_come)) {
      rows -= held;
      parts.emplace_back();
    }
    add_bundle(parts.back(), times[i]);
  }
  return parts;
}

Split in_ascending_order(Split split) {
  std::ranges::sort(split.training);
  std::ranges::sort(split.validation);
  return split;
}

}  // namespace

std::vector<std::int64_t> rows_by_target(const Table& table, const TableSettings& settings) {
  std::vector<std::int64_t> order =
      rows_by_target(table.column(settings.target), table.rows(), chosen(settings.seed));
  for (const std::string& name : settings.more_targets) {
    const ColumnData& column = column_for(table, name, "--target");
    std::erase_if(order, [&](std::int64_t row) { return is_missing(column, row); });
  }
  return order;
}

void require_one_split(const Table& table, const TableSettings& settings) {
  const std::array ways{!settings.group.empty(), !settings.time.empty(),
                        static_cast<bool>(settings.validation_table)};
  if (std::ranges::count(ways, true) > 1)
    throw ValueError("--group, --time and --validation-file each say which rows are held out; pass only one");
  if (settings.validation_table && chosen(settings.validation) != 0)
    throw ValueError("--validation-file takes the place of --validation; pass only one");
  if (!settings.group.empty()) {
    const std::string& name = column_for(table, settings.group, "--group").name;
    const auto is_it = [&](const std::string& target) { return table.column(target).name() == name; };
    if (is_it(settings.target) || std::ranges::any_of(settings.more_targets, is_it))
      throw ValueError("--group names the target, " + quote(name));
  }
  if (settings.time.empty()) return;
  const ColumnData& time = column_for(table, settings.time, "--time");
  if (time.is_categorical())
    throw ValueError("--time needs dates or numbers, but " + quote(time.name) + " holds categories");
}

Split split_by_column(const Table& table, const TableSettings& settings, Encoder::Rows rows) {
  require_fraction(chosen(settings.validation));
  const double wanted = chosen(settings.validation) * static_cast<double>(rows.size());
  const std::vector<Bundle> bundles = bundles_of(table, settings, rows, wanted > 0 ? 2 : 0);
  Split split;
  std::size_t kept = 0;
  // From the last on, each is held out if that comes nearer to the wanted number. Time allows no gaps.
  std::vector<bool> is_held_out(bundles.size());
  for (std::size_t i = bundles.size(); i-- > 1;) {
    is_held_out[i] = static_cast<double>(2 * kept + bundles[i].size()) <= 2 * wanted;
    if (is_held_out[i]) kept += bundles[i].size();
    if (!is_held_out[i] && settings.group.empty()) break;
  }
  if (kept == 0 && wanted > 0) {
    const auto smallest = std::ranges::min_element(bundles, {}, [](const Bundle& own) { return own.size(); });
    is_held_out[settings.group.empty() ? std::ssize(bundles) - 1 : smallest - bundles.begin()] = true;
  }
  for (std::size_t i = 0; i < bundles.size(); ++i)
    add_bundle(is_held_out[i] ? split.validation : split.training, bundles[i]);
  return in_ascending_order(std::move(split));
}

}  // namespace io

std::vector<TableSplit> deal_folds(const Table& table, const TableSettings& settings, std::int64_t count) {
  io::require_one_split(table, settings);
  const std::vector<std::int64_t> order = io::rows_by_target(table, settings);
  if (count < 2) throw ValueError(text("--folds must be at least 2, but is ", count));
  if (count > std::ssize(order))
    throw ValueError(text("--folds is ", count, ", but only ", order.size(), " rows have a target"));
  const bool by_time = !settings.time.empty();
  std::vector<io::Bundle> parts(count);
  if (by_time) {
    parts =
        io::parts_by_time(io::bundles_of(table, settings, order, count + 1), count + 1, std::ssize(order));
  } else if (!settings.group.empty()) {
    parts = io::parts_by_group(io::bundles_of(table, settings, order, count), count);
  } else {
    for (std::int64_t i = 0; i < std::ssize(order); ++i) parts[i % count].push_back(order[i]);
  }
  std::vector<TableSplit> folds;
  for (std::size_t own = by_time ? 1 : 0; own < parts.size(); ++own) {
    TableSplit fold{{}, parts[own]};
    for (std::size_t other = 0; other < (by_time ? own : parts.size()); ++other) {
      if (other != own) io::add_bundle(fold.training, parts[other]);
    }
    folds.push_back(io::in_ascending_order(std::move(fold)));
  }
  return folds;
}

}  // namespace hl
