#include "tabular/search/axis.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iomanip>

#include "hotloop/error.hpp"
#include "tabular/model/settings.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Each further value of a setting that members cannot differ in takes a population of its own.
constexpr int kStepsOfARange = 4;
constexpr std::int64_t kMaxDepth = 64;

std::vector<std::string> split(const std::string& list, char separator) {
  std::vector<std::string> words(1);
  for (const char c : list) {
    if (c == separator) {
      words.emplace_back();
    } else if (c != ' ') {
      words.back() += c;
    }
  }
  return words;
}

double require_number(const std::string& word) {
  if (const std::optional<double> number = number_spelled(word)) return *number;
  throw ValueError(text("'", word, "' is not a number from 0 up"));
}

int require_whole(const std::string& word) {
  const double number = require_number(word);
  if (number != std::floor(number) || number > 1e9)
    throw ValueError(text("'", word, "' is not a whole number up to a billion"));
  return static_cast<int>(number);
}

template <class T>
T parse_value(const std::string& word) {
  if constexpr (std::is_same_v<T, std::string>) {
    return word;
  } else if constexpr (std::is_same_v<T, bool>) {
    if (word == "yes" || word == "true") return true;
    if (word == "no" || word == "false") return false;
    throw ValueError(text("'", word, "' is not yes or no"));
  } else if constexpr (std::is_same_v<T, Shape>) {
    Shape widths;
    if (word == "none") return widths;
    for (const std::string& width : split(word, '-')) widths.push_back(require_whole(width));
    return widths;
  } else if constexpr (std::is_integral_v<T>) {
    return require_whole(word);
  } else {
    return require_number(word);
  }
}

/// Scores under different values of the others could not be compared.
bool is_searchable(std::string_view flag) {
  return flag != "seed" && flag != "validation" && flag != "patience" && flag != "loss" && flag != "balance";
}

void require_searchable(const std::string& name) {
  std::vector<std::string> names{"width", "depth"};
  for_each_setting([&](const char* flag, auto /*member*/) {
    if (is_searchable(flag)) names.emplace_back(flag);
  });
  if (std::ranges::count(names, name) > 0) return;
  std::string list;
  for (const std::string& known : names) list += (list.empty() ? "" : ", ") + known;
  throw ValueError(text("'", name, "' cannot be searched; choose among ", list));
}

}  // namespace

std::optional<double> number_spelled(const std::string& word) {
  double number = 0.0;
  const char* end = word.data() + word.size();
  const auto [last, error] = std::from_chars(word.data(), end, number);
  if (error != std::errc() || last != end || !std::isfinite(number) || number < 0.0) return std::nullopt;
  return number;
}

Axis::Axis(std::string words) : words_(std::move(words)) {
  const std::vector<std::string> sides = split(words_, '=');
  if (sides.size() != 2) throw ValueError("write NAME=A,B,C for a grid, or NAME=LOW..HIGH for a range");
  name_ = sides[0];
  std::ranges::replace(name_, '_', '-');
  require_searchable(name_);
  const std::string& list = sides[1];
  if (list.empty()) throw ValueError("it has no values, so the search space is empty");
  if (const std::size_t dots = list.find(".."); dots != std::string::npos) {
    read_range(list.substr(0, dots), list.substr(dots + 2));
    return;
  }
  for (const std::string& value : split(list, ',')) {
    const auto same = [&](const std::string& other) {
      return other == value || (number_spelled(value) && number_spelled(value) == number_spelled(other));
    };
    if (std::ranges::any_of(values_, same)) {
      throw ValueError(text("it lists '", value, "' twice",
                            name_ == "hidden" ? "; put dashes between the widths of one network" : ""));
    }
    values_.push_back(value);
  }
}

void Axis::read_range(const std::string& low, const std::string& high) {
  bool is_number = is_whole_ = flag() != name_;
  for_each_setting([&]<class T>(const char* own, std::optional<T> TableSettings::* /*member*/) {
    if (own != name_) return;
    is_number = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;
    is_whole_ = std::is_integral_v<T>;
  });
  if (!is_number) {
    throw ValueError(
        text("it takes a list, and not a range", name_ == "hidden" ? "; width and depth take ranges" : ""));
  }
  low_ = is_whole_ ? require_whole(low) : require_number(low);
  high_ = is_whole_ ? require_whole(high) : require_number(high);
  if (low_ >= high_) throw ValueError("the range is empty: its first end must be below its second");
  is_continuous_ = name_ == "lr" || name_ == "weight-decay" || name_ == "dropout" || name_ == "ramp-scale" ||
                   name_ == "input-scale";
  values_ = {low};
  for (int step = 1; step < kStepsOfARange - 1 && !is_continuous_; ++step) {
    const std::string value = at(step / (kStepsOfARange - 1.0));
    const double number = require_number(value);
    if (number > require_number(values_.back()) && number < high_) values_.push_back(value);
  }
  values_.push_back(high);
}

std::string Axis::at(double share) const {
  const double value =
      is_logarithmic(low_, high_) ? low_ * std::pow(high_ / low_, share) : std::lerp(low_, high_, share);
  if (is_whole_) return text(std::llround(value));
  // A narrow range needs more digits.
  const int digits = 3 + std::min(static_cast<int>(std::log10(high_ / (high_ - low_))), 14);
  const double short_value = number_spelled(text(std::setprecision(digits), value)).value_or(value);
  return text(std::setprecision(15), std::clamp(short_value, low_, high_));
}

std::string Axis::flag() const { return name_ == "width" || name_ == "depth" ? "hidden" : name_; }

bool Axis::is_set_in(const TableSettings& settings) const {
  bool is_set = false;
  for_each_setting([&](const char* own, auto member) { is_set |= own == flag() && (settings.*member); });
  return is_set;
}

void Axis::apply(const std::string& value, TableSettings& settings) const {
  Shape widths = chosen(settings.hidden);
  if (name_ == "width") settings.hidden = Shape(widths.size(), require_whole(value));
  if (name_ == "depth") {
    const int depth = require_whole(value);
    if (depth < 1 || depth > kMaxDepth) throw ValueError(text("a depth must be from 1 to ", kMaxDepth));
    settings.hidden = Shape(depth, widths.at(0));
  }
  for_each_setting([&]<class T>(const char* own, std::optional<T> TableSettings::* member) {
    if (own == name_) settings.*member = parse_value<T>(value);
  });
}

}  // namespace hl::io
