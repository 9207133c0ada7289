#include "hotloop/table.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "hotloop/error.hpp"
#include "tabular/read/cell.hpp"
#include "tabular/read/data.hpp"
#include "tabular/read/date.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace io {

std::string ColumnData::spell(double number) const {
  // A label's key is rounded to fp32, and the spelled number never is.
  auto match = std::ranges::find(spelled, number);
  if (match == spelled.end()) {
    match = std::ranges::find(spelled, number, [](double value) { return static_cast<float>(value); });
  }
  if (match != spelled.end()) return std::string(words[static_cast<std::int32_t>(match - spelled.begin())]);

  std::array<char, 32> digits{};
  char* const first = digits.data();
  char* const last = first + digits.size();
  if (std::abs(number) < 1e18 && number == std::floor(number)) {
    return {first, std::to_chars(first, last, static_cast<std::int64_t>(number)).ptr};
  }
  const auto narrow = static_cast<float>(number);
  return {first,
          (narrow == number ? std::to_chars(first, last, narrow) : std::to_chars(first, last, number)).ptr};
}

std::string ColumnData::text(std::int64_t row) const {
  if (is_categorical()) return codes[row] == Dictionary::kAbsent ? "" : std::string(words[codes[row]]);
  if (std::isnan(numbers[row])) return "";
  return format.type == ColumnType::Date ? format_date(numbers[row]) : spell(numbers[row]);
}

std::vector<std::int64_t> ColumnData::count_categories(std::span<const std::int64_t> counted) const {
  std::vector<std::int64_t> counts(words.size());
  for (const std::int64_t row : counted) {
    if (codes[row] != Dictionary::kAbsent) ++counts[codes[row]];
  }
  for (const auto [word, usual] : respellings) counts[usual] += std::exchange(counts[word], 0);
  return counts;
}

std::vector<std::string> TableData::names() const {
  std::vector<std::string> all;
  all.reserve(columns.size());
  for (const ColumnData& column : columns) all.push_back(column.name);
  return all;
}

std::vector<std::int64_t> all_rows(const Table& table) {
  std::vector<std::int64_t> rows(table.rows());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace io

namespace {

void check_row(const io::ColumnData& column, std::int64_t row) {
  if (row < 0 || row >= column.rows) throw ShapeError(text("no row ", row, " in a table of ", column.rows));
}

}  // namespace

std::string to_string(ColumnType type) {
  if (type == ColumnType::Numeric) return "numeric";
  return type == ColumnType::Date ? "date" : "categorical";
}

DateOrder parse_date_order(std::string_view name) {
  if (name == "auto") return DateOrder::Auto;
  if (name == "dmy") return DateOrder::DayFirst;
  if (name == "mdy") return DateOrder::MonthFirst;
  throw ValueError("unknown date order " + io::quote(name) + "; choose auto, dmy or mdy");
}

std::vector<std::string> usual_missing_spellings() { return io::MissingSpellings(ReadOptions()).words(); }

const std::string& Column::name() const noexcept { return data_->name; }
ColumnType Column::type() const noexcept { return data_->format.type; }
std::int64_t Column::missing() const noexcept { return data_->missing; }
std::int64_t Column::categories() const noexcept {
  return data_->is_categorical() ? data_->words.size() - std::ssize(data_->respellings) : 0;
}
const std::string& Column::problem() const noexcept { return data_->problem; }

double Column::mean() const {
  if (data_->is_categorical()) return io::kMissing;
  long double sum = 0;
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < data_->rows; ++row) {
    if (!std::isfinite(data_->numbers[row])) continue;
    sum += data_->numbers[row];
    ++count;
  }
  return count == 0 ? io::kMissing : static_cast<double>(sum / count);
}

double Column::number(std::int64_t row) const {
  check_row(*data_, row);
  if (data_->is_categorical())
    throw TypeError("column " + io::quote(name()) + " holds categories, not numbers");
  return data_->numbers[row];
}

std::string Column::text(std::int64_t row) const {
  check_row(*data_, row);
  return data_->text(row);
}

std::int64_t Table::rows() const noexcept { return data_->rows; }
bool Table::has_header() const noexcept { return data_->naming != io::Naming::Index; }
const std::vector<std::string>& Table::notes() const noexcept { return data_->notes; }

std::vector<Column> Table::columns() const {
  std::vector<Column> all;
  all.reserve(data_->columns.size());
  for (const io::ColumnData& column : data_->columns) all.push_back(Column({data_, &column}));
  return all;
}

Column Table::column(std::string_view name_or_index) const {
  const std::size_t index = io::find_column(data_->names(), name_or_index, data_->path.string());
  return Column({data_, &data_->columns[index]});
}

}  // namespace hl
