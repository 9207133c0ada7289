#include "tabular/read/cell.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "tabular/read/date.hpp"
#include "tabular/read/plain_number.hpp"
#include "tabular/read/spellings.hpp"

namespace hl::io {
namespace {

using Words = std::string_view;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::size_t kLongestNumber = 400;  // 1e308 printed with %f fits.

constexpr auto kAlwaysMissing = std::to_array<Words>(
    {"?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N", "NaT"});
constexpr auto kMissingNumbers =
    std::to_array<Words>({"na",      "n/a",  "n.a.", "nan",     "-nan",    "null",  "none",  "nil",
                          "missing", "#n/a", "#na",  "#div/0!", "#value!", "#ref!", "#num!", "#name?",
                          "#null!",  "-",    "--",   ".",       "..",      "–",     "—"});
constexpr auto kUnits =
    std::to_array<std::pair<Words, char>>({{"%", '%'}, {"$", '$'}, {"€", 'E'}, {"£", 'L'}, {"¥", 'Y'}});
constexpr auto kSpaces = std::to_array<Words>({" ", "\u00A0", "\u202F"});

bool take_prefix(Words& cell, Words prefix) {
  if (!cell.starts_with(prefix)) return false;
  cell.remove_prefix(prefix.size());
  return true;
}

bool take_suffix(Words& cell, Words suffix) {
  if (!cell.ends_with(suffix)) return false;
  cell.remove_suffix(suffix.size());
  return true;
}

bool take_minus(Words& cell) { return take_prefix(cell, "-") || take_prefix(cell, "−"); }

char take_unit(Words& cell) {
  for (const auto& [sign, unit] : kUnits) {
    if (!take_prefix(cell, sign) && !take_suffix(cell, sign)) continue;
    for (const Words space : kSpaces) {
      if (!take_prefix(cell, space)) take_suffix(cell, space);
    }
    return unit;
  }
  return 0;
}

Words take_digits(Words& cell) {
  const Words digits = cell.substr(0, std::ranges::find_if_not(cell, is_digit) - cell.begin());
  cell.remove_prefix(digits.size());
  return digits;
}

/// The cell without its thousands marks, if it has them in the right places.
std::optional<std::string> ungroup(Words cell, char decimal) {
  std::string digits(take_digits(cell));
  if (digits.empty() || digits.size() > 3 || digits[0] == '0') return std::nullopt;
  for (const Words mark :
       {Words(decimal == '.' ? "," : "."), Words("'"), kSpaces[0], kSpaces[1], kSpaces[2]}) {
    if (!cell.starts_with(mark)) continue;
    while (take_prefix(cell, mark)) {
      const Words group = take_digits(cell);
      const bool lakhs = group.size() == 2 && mark == "," && cell.starts_with(mark);
      if (group.size() != 3 && !lakhs) return std::nullopt;
      digits += group;
    }
    if (cell.empty() || cell[0] == decimal) return digits.append(cell);
    break;
  }
  return std::nullopt;
}

}  // namespace

std::string lower_case(std::string_view word) {
  std::string lower(word);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

bool parse_plain_number(std::string_view cell, char decimal, double& value) {
  if (take_prefix(cell, "+") && cell.starts_with('-')) return false;
  return cell.size() <= kLongestNumber && parse_float(cell, decimal, value);
}

std::optional<Number> parse_number(std::string_view cell, char decimal) {
  Number number;
  if (parse_plain_number(cell, decimal, number.value)) return number;

  bool negative = take_minus(cell);
  if (!negative) take_prefix(cell, "+");
  number.unit = take_unit(cell);
  if (!negative && number.unit != 0) negative = take_minus(cell);
  if (cell.empty() || cell[0] == '-' || cell[0] == '+') return std::nullopt;

  if (cell.size() <= 8 && (lower_case(cell) == "inf" || lower_case(cell) == "infinity")) {
    number.value = kInfinity;
  } else if (!parse_plain_number(cell, decimal, number.value)) {
    const std::optional<std::string> plain = ungroup(cell, decimal);
    if (!plain || !parse_plain_number(*plain, decimal, number.value)) return std::nullopt;
    number.grouped = true;
  }
  if (negative) number.value = -number.value;
  return number;
}

MissingSpellings::MissingSpellings(const ReadOptions& options)
    : usual_(kAlwaysMissing.begin(), kAlwaysMissing.end()) {
  for (const std::string& spelling : options.not_missing) std::erase(usual_, trim(spelling));
  for (const std::string& spelling : options.missing) {
    const Words cell = trim(spelling);
    extra_.emplace_back(cell);
    std::ranges::copy(other_spellings(cell), std::back_inserter(extra_));
    double value = 0.0;
    if (parse_plain_number(cell, '.', value) || parse_plain_number(cell, ',', value))
      sentinels_.push_back(value);
  }
}

std::vector<std::string> MissingSpellings::words() const {
  std::vector<std::string> all{""};
  all.insert(all.end(), usual_.begin(), usual_.end());
  all.insert(all.end(), extra_.begin(), extra_.end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

bool MissingSpellings::is_certain(std::string_view cell) const {
  return cell.empty() || std::ranges::count(extra_, cell) > 0;
}

bool MissingSpellings::among_categories(std::string_view cell) const {
  return is_certain(cell) || (cell.size() <= 4 && std::ranges::count(usual_, cell) > 0);
}

bool MissingSpellings::among_numbers(std::string_view cell) const {
  return is_certain(cell) || (cell.size() <= 7 && !is_digit(cell.back()) &&
                              (std::ranges::count(kAlwaysMissing, cell) > 0 ||
                               std::ranges::count(kMissingNumbers, lower_case(cell)) > 0));
}

bool MissingSpellings::is_doubtful(std::string_view cell, bool among_words) const {
  if (is_certain(cell)) return false;
  if (among_words) return (cell[0] == 'N' || cell[0] == 'n') && among_categories(cell);
  return among_numbers(cell) && std::ranges::count(kAlwaysMissing, cell) == 0;
}

Look MissingSpellings::look(std::string_view cell) const {
  if (among_numbers(cell)) return Look::Missing;
  if (parse_number(cell, '.') || parse_number(cell, ',')) return Look::Number;
  return parse_date(cell, DateOrder::DayFirst) || parse_date(cell, DateOrder::MonthFirst) ? Look::Date
                                                                                          : Look::Word;
}

}  // namespace hl::io
