#include "tabular/read/column_builder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "formats/file.hpp"
#include "tabular/read/date.hpp"
#include "tabular/read/merges.hpp"
#include "tabular/read/plain_number.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// In place of a value, for a cell that the column has to learn of: a new category or spelling, or a stray.
constexpr double kNews = -kMissing;

bool is_news(double value) { return std::isnan(value) && std::signbit(value); }

/// 12% may mean 12 or 0.12, so it cannot share a column with bare numbers. A currency sign is often left off.
bool unit_fits(const Number& number, char unit) {
  return number.unit == unit || (number.unit == 0 && (unit != '%' || number.value == 0));
}

/// Digits without a leading zero. Such a cell can be spelled again from its value, so nothing is remembered.
/// With std::from_chars, a table of pixels takes 3 % more instructions to read.
bool parse_count(std::string_view cell, double& value) {
  if (cell.empty() || cell.size() > 15 || (cell.size() > 1 && cell[0] == '0')) return false;
  std::int64_t count = 0;
  for (const char letter : cell) {
    if (!is_digit(letter)) return false;
    count = count * 10 + (letter - '0');
  }
  value = static_cast<double>(count);
  return true;
}

}  // namespace

ColumnBuilder::ColumnBuilder(const Source& source, Plan plan, std::int32_t spellings)
    : source_(&source),
      plan_(std::move(plan)),
      spellings_(plan_.format.type == ColumnType::Numeric ? spellings : 0) {
  column_.format = plan_.format;
}

double ColumnBuilder::parse_slowly(std::string_view cell) const {
  if (source_->missing.among_numbers(cell)) return kMissing;
  const Format& format = column_.format;
  if (format.type == ColumnType::Date) {
    const std::optional<Date> date = parse_date(cell, format.date_order, format.first_year);
    if (date && (!date->short_year || format.first_year != 0) && (!date->no_day || plan_.months))
      return date->seconds;
  } else if (const std::optional<Number> number = parse_number(cell, format.decimal)) {
    if ((format.grouped || !number->grouped) && unit_fits(*number, format.unit)) return number->value;
  }
  return kNews;
}

/// The cell's number or date, kMissing, or kNews for a stray.
double ColumnBuilder::number_in(std::string_view cell) const {
  const Format& format = column_.format;
  if (format.type != ColumnType::Numeric) return parse_slowly(cell);
  double value = 0.0;
  if (format.unit == '%' || !parse_plain_number(cell, format.decimal, value)) value = parse_slowly(cell);
  return source_->missing.is_sentinel(value) ? kMissing : value;
}

/// For a column that remembers spellings.
double ColumnBuilder::known_number(std::string_view cell) const {
  double value = 0.0;
  if (column_.format.unit != '%' && parse_count(cell, value))
    return source_->missing.is_sentinel(value) ? kMissing : value;
  if (const std::int32_t code = column_.words.find(cell); code != Dictionary::kAbsent)
    return column_.spelled[code];
  value = number_in(cell);
  return std::isnan(value) ? value : kNews;
}

double ColumnBuilder::known_code(std::string_view cell) const {
  if (const std::int32_t code = column_.words.find(cell); code != Dictionary::kAbsent) return code;
  return source_->missing.among_categories(cell) ? kMissing : kNews;
}

void ColumnBuilder::parse(const DataRows& rows, std::size_t column, std::span<double> values) const {
  const auto fill = [&](auto value_of) {
    for (std::size_t row = 0; row < values.size(); ++row) values[row] = value_of(rows.cell(row, column));
  };
  if (column_.is_categorical()) {
    fill([&](std::string_view cell) { return known_code(cell); });
  } else if (spellings_ > 0) {
    fill([&](std::string_view cell) { return known_number(cell); });
  } else if (const Format& format = column_.format;
             format.type == ColumnType::Numeric && format.unit != '%') {
    fill([&, decimal = format.decimal](std::string_view cell) {
      double value = 0.0;
      return parse_float(cell, decimal, value) && !source_->missing.is_sentinel(value) ? value
                                                                                       : number_in(cell);
    });
  } else {
    fill([&](std::string_view cell) { return number_in(cell); });
  }
}

void ColumnBuilder::remember_spelling(std::string_view cell, double value) {
  if (column_.words.add(cell) < std::ssize(column_.spelled)) return;
  column_.spelled.push_back(value);
  if (column_.words.size() <= spellings_) return;
  // Swapped out, because assignment would keep the memory.
  Dictionary none;
  std::swap(column_.words, none);
  column_.spelled = std::vector<double>();
  spellings_ = 0;
}

/// The value of a cell that was news when it was parsed.
double ColumnBuilder::learn(std::string_view cell, std::int64_t row, std::int64_t line) {
  if (column_.is_categorical()) return column_.words.add(cell);
  const double value = number_in(cell);
  if (!is_news(value)) {
    if (spellings_ > 0) remember_spelling(cell, value);
    return value;
  }
  if (strays_++ == 0) {
    first_stray_ = cell;
    first_stray_line_ = line;
    first_row_strays_ = row == 0;
  }
  return kMissing;
}

void ColumnBuilder::count_missing(std::string_view cell) {
  ++column_.missing;
  if (cell.empty() || cell == missing_spelling_) return;
  const MissingSpellings& missing = source_->missing;
  if (cell == first_doubt_ || missing.is_doubtful(cell, column_.is_categorical())) {
    if (doubts_++ == 0) first_doubt_ = cell;
  } else if (missing_spelling_.empty() && !column_.is_categorical()) {
    missing_spelling_ = cell;
  }
}

void ColumnBuilder::append(std::span<const double> values) {
  column_.rows += std::ssize(values);
  if (!column_.is_categorical()) return column_.numbers.append(values);
  for (const double code : values)
    column_.codes.push_back(std::isnan(code) ? Dictionary::kAbsent : static_cast<std::int32_t>(code));
}

void ColumnBuilder::add(const DataRows& rows, std::size_t column, std::span<double> values) {
  for (std::int64_t i = 0; i < rows.blanks_above(); ++i) append({&kMissing, 1});
  column_.missing += rows.blanks_above();
  for (std::size_t row = 0; row < values.size(); ++row) {
    double& value = values[row];
    if (!std::isnan(value)) continue;
    if (is_news(value))
      value = learn(rows.cell(row, column), column_.rows + static_cast<std::int64_t>(row), rows.line(row));
    if (std::isnan(value)) count_missing(rows.cell(row, column));
  }
  append(values);
}

bool ColumnBuilder::surprised() const {
  if (!column_.is_categorical()) return strays_ > 0 || !plan_.problem.empty() || !plan_.notes.empty();
  if (column_.format.declared || plan_.trained) return false;
  for (std::int32_t code = 0; code < column_.words.size(); ++code) {
    const Look look = source_->missing.look(column_.words[code]);
    if (look == Look::Number || look == Look::Date) return true;
  }
  return false;
}

std::string ColumnBuilder::describe_strays() const {
  const bool numeric = column_.format.type == ColumnType::Numeric;
  const bool odd_format = source_->missing.look(first_stray_) == (numeric ? Look::Number : Look::Date);
  std::string advice = "; pass --missing " + quote(first_stray_) + " if that means a missing value";
  if (odd_format) {
    advice = numeric
                 ? ", whose decimal mark or unit differs from the others; mend the cell, or pass --decimal"
                 : ", whose day and month are in another order; mend the cell, or pass --date-order";
  }
  if (numeric) advice += ", or --numeric " + quote(column_.name) + " to make all such cells missing";
  if (source_->schema == nullptr)
    advice += ", or --categorical " + quote(column_.name) + " if it holds categories";
  if (first_row_strays_ && first_stray_line_ > 1 && !odd_format) {
    advice += text(", or --skip-lines ", first_stray_line_ - 1, " if that line is the header");
  }
  return text("holds ", numeric ? "numbers" : "dates", ", but line ", first_stray_line_, " has ",
              quote(first_stray_), strays_ > 1 ? text(" (one of ", strays_, " such cells)") : "", advice);
}

ColumnData ColumnBuilder::take(const std::string& name) {
  column_.name = name;
  column_.numbers.finish();
  const bool has_strays = strays_ > 0 && !column_.format.declared;
  const std::string problem = plan_.problem.empty() && has_strays ? describe_strays() : plan_.problem;
  if (!problem.empty())
    column_.problem = file_error(source_->path, "column " + quote(name) + " " + problem).what();
  for (std::int32_t code = 0; doubts_ > 0 && column_.is_categorical() && code < column_.words.size(); ++code)
    has_codes_ |= std::ranges::all_of(column_.words[code], [](char c) { return c >= 'A' && c <= 'Z'; });
  ColumnData taken = std::exchange(column_, {});
  column_.format = plan_.format;
  return taken;
}

void ColumnBuilder::explain(const std::string& name, const Dictionary& missing_numbers,
                            ColumnNotes& notes) const {
  if (strays_ > 0 && plan_.problem.empty() && plan_.format.declared) {
    notes.add(name, text("has ", strays_, " cells that are not numbers and count as missing, from ",
                         quote(first_stray_), " on line ", first_stray_line_));
  }
  for (const std::string& remark : plan_.notes) notes.add(name, remark);
  // A file that writes NA for a missing number has shown what it means, unless this column holds codes in
  // capitals.
  const bool settled = !has_codes_ && missing_numbers.find(first_doubt_) != Dictionary::kAbsent;
  if (doubts_ > 0 && !(column_.is_categorical() && settled))
    notes.add(name, doubtful_missing(doubts_, first_doubt_, column_.is_categorical()));
}

void ColumnBuilder::change_plan(Plan plan) {
  plan_ = std::move(plan);
  column_.format = plan_.format;
}

}  // namespace hl::io
