// Numbers and missing values, as people write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hotloop/table.hpp"

namespace hl::io {

[[nodiscard]] constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
[[nodiscard]] constexpr bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }
[[nodiscard]] std::string lower_case(std::string_view word);

[[nodiscard]] inline std::string_view trim(std::string_view cell) {
  while (!cell.empty() && is_blank(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && is_blank(cell.back())) cell.remove_suffix(1);
  return cell;
}

struct Number {
  double value = 0.0;
  bool grouped = false;
  /// '%', or '$', 'E', 'L' or 'Y' for a dollar, euro, pound or yen sign, or 0. It does not change the value.
  char unit = 0;
};

/// A sign, digits, a decimal mark and an exponent, and no more: the common case, and the fast one.
[[nodiscard]] bool parse_plain_number(std::string_view cell, char decimal, double& value);
/// Also grouped thousands, units and infinities. Never NaN.
[[nodiscard]] std::optional<Number> parse_number(std::string_view cell, char decimal);

/// What a cell looks like by itself, with either decimal mark or date order.
enum class Look { Missing, Number, Date, Word };

class MissingSpellings {
 public:
  explicit MissingSpellings(const ReadOptions& options);

  /// All that among_categories accepts.
  [[nodiscard]] std::vector<std::string> words() const;
  /// Whether a cell counts as missing but may mean something else: among words NA may be a region, and among
  /// numbers a dash may be zero.
  [[nodiscard]] bool is_doubtful(std::string_view cell, bool among_words) const;
  /// Leaves out spellings such as "None" and "-", which may well be categories.
  [[nodiscard]] bool among_categories(std::string_view cell) const;
  [[nodiscard]] bool among_numbers(std::string_view cell) const;
  /// So that -999 also stands for -999.0.
  [[nodiscard]] bool is_sentinel(double value) const {
    for (const double sentinel : sentinels_) {
      if (value == sentinel || value == static_cast<float>(sentinel)) return true;
    }
    return false;
  }
  [[nodiscard]] Look look(std::string_view cell) const;

 private:
  /// It is empty, or the user named it.
  [[nodiscard]] bool is_certain(std::string_view cell) const;

  std::vector<std::string_view> usual_;
  std::vector<std::string> extra_;
  std::vector<double> sentinels_;
};

}  // namespace hl::io
