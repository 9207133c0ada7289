// One searched setting and the values that it may take.
#pragma once

#include <string>
#include <vector>

#include "hotloop/table_training.hpp"

namespace hl::io {

class Axis {
 public:
  /// From "NAME=A,B,C" or "NAME=LOW..HIGH". Throws ValueError.
  explicit Axis(std::string words);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& words() const { return words_; }
  /// Whether it takes any value between its two `values`, or just those that are listed.
  [[nodiscard]] bool is_continuous() const { return is_continuous_; }
  [[nodiscard]] const std::vector<std::string>& values() const { return values_; }
  /// For a `share` from 0 to 1 of a range, to three digits.
  [[nodiscard]] std::string at(double share) const;

  /// The flag of the setting that it changes: "hidden" for a width or a depth.
  [[nodiscard]] std::string flag() const;
  [[nodiscard]] bool is_set_in(const TableSettings& settings) const;
  /// A width or a depth changes `hidden`, which must be set. Throws ValueError for a value of the wrong kind.
  void apply(const std::string& value, TableSettings& settings) const;

 private:
  void read_range(const std::string& low, const std::string& high);

  std::string words_;
  std::string name_;
  std::vector<std::string> values_;
  bool is_continuous_ = false;
  bool is_whole_ = false;
  double low_ = 0.0;
  double high_ = 0.0;
};

/// Whether values from `low` to `high` are spread, and plotted, by their logarithms.
[[nodiscard]] inline bool is_logarithmic(double low, double high) { return low > 0.0 && high >= 8 * low; }

/// The finite number from 0 up that `word` spells.
[[nodiscard]] std::optional<double> number_spelled(const std::string& word);

}  // namespace hl::io
