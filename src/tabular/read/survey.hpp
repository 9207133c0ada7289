// Infers a column's type and format from counts of what its cells could be.
#pragma once

#include "tabular/read/date.hpp"
#include "tabular/read/source.hpp"

namespace hl::io {

/// Counts different cells, as far as the rules care.
class Variety {
 public:
  static constexpr std::size_t kMany = 21;

  void add(std::string_view cell);
  [[nodiscard]] std::size_t count() const { return hashes_.size(); }

 private:
  std::vector<std::size_t> hashes_;
};

/// Cells that two conventions read differently.
struct Dispute {
  /// Cells that only the first, or only the second, can read.
  std::int64_t first = 0;
  std::int64_t second = 0;
  /// The first cell that both can, and its line; 0 if there is none.
  std::string example;
  std::int64_t line = 0;

  [[nodiscard]] bool is_open() const { return line != 0 && first + second == 0; }
};

struct Tally {
  void add(std::string_view cell, std::int64_t line, const MissingSpellings& missing);

  std::int64_t numbers = 0;
  std::int64_t dates = 0;
  std::int64_t words = 0;
  /// Cells that are not empty, those that spell a missing value included.
  std::int64_t filled = 0;
  /// Cells such as "None" that are missing among numbers but not among categories.
  std::int64_t doubtful = 0;
  Variety number_variety;
  Variety word_variety;

  /// Decimal point against decimal comma.
  Dispute decimal;
  /// Some cell has grouped thousands, if read with a decimal point or with a decimal comma.
  bool grouped_if_point = false;
  bool grouped_if_comma = false;
  char unit = 0;
  /// Day first against month first.
  Dispute order;
  Years years;
  /// The first date with a year of two digits, and the first without a day; empty if there is none.
  std::string short_year;
  std::string no_day;
};

/// What the whole file shows, for columns that do not show it themselves.
struct Customs {
  std::optional<char> decimal;
  DateOrder date_order = DateOrder::Auto;
};

[[nodiscard]] Customs find_customs(std::span<const Tally> tallies);

struct Plan {
  Format format;
  /// An ambiguity, as the end of a sentence that starts with the column's name.
  std::string problem;
  /// The same, for choices that the user should hear of.
  std::vector<std::string> notes;
  /// Some dates give no day.
  bool months = false;
  /// The type is a model's.
  bool trained = false;

  bool operator==(const Plan&) const = default;
};

/// `declared` is the user's choice of type, and `trained` the model's format; null if there is none.
[[nodiscard]] Plan plan_column(const Tally& tally, const Customs& customs, const ReadOptions& options,
                               std::optional<ColumnType> declared, const Format* trained);

}  // namespace hl::io
