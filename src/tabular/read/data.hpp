// What Table and Column are handles to.
#pragma once

#include <span>

#include "hotloop/table.hpp"
#include "tabular/read/date.hpp"
#include "tabular/read/dictionary.hpp"
#include "tabular/read/numbers.hpp"
#include "tabular/read/spellings.hpp"

namespace hl::io {

/// How a column's cells are written. A model keeps this, for files too short to show it.
struct Format {
  ColumnType type = ColumnType::Numeric;
  /// The user chose the type, with --numeric or --categorical.
  bool declared = false;
  char decimal = '.';
  /// Thousands are grouped.
  bool grouped = false;
  /// See Number::unit.
  char unit = 0;
  DateOrder date_order = DateOrder::Auto;
  /// See ReadOptions::first_year. 0 in a table without short years, and in a model that takes POSIX's.
  int first_year = 0;

  bool operator==(const Format&) const = default;
};

/// For the format of a model's column.
[[nodiscard]] inline int first_year_of(const Format& trained) {
  return trained.first_year != 0 ? trained.first_year : kPosixFirstYear;
}

struct ColumnData {
  std::string name;
  /// The file gave the name.
  bool named = false;
  Format format;
  std::int64_t rows = 0;
  std::int64_t missing = 0;
  std::string problem;

  Numbers numbers;
  /// For categories: codes into `words`, or Dictionary::kAbsent.
  std::vector<std::int32_t> codes;
  /// The categories, or the spellings of a few different numbers that are not plain counts.
  Dictionary words;
  /// The number that each of `words` spells.
  std::vector<double> spelled;
  /// Categories that count as another. Only a table that is read for training has these.
  std::vector<Respelling> respellings;

  [[nodiscard]] bool is_categorical() const { return format.type == ColumnType::Categorical; }
  [[nodiscard]] std::string text(std::int64_t row) const;
  [[nodiscard]] std::string spell(double number) const;
  /// For each of `words`, the number of these rows that hold it or, for a usual spelling, another one of it.
  [[nodiscard]] std::vector<std::int64_t> count_categories(std::span<const std::int64_t> counted) const;
};

/// Where a table's column names come from.
enum class Naming : std::uint8_t { Index, Header, Members };

struct TableData {
  std::filesystem::path path;
  std::int64_t rows = 0;
  Naming naming = Naming::Index;
  /// Empty columns were left out.
  bool padded = false;
  std::vector<ColumnData> columns;
  /// What it was read with.
  ReadOptions options;
  std::vector<std::string> notes;

  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] static const TableData& of(const Table& table) { return *table.data_; }
  [[nodiscard]] Table handle() && { return Table(std::make_shared<const TableData>(std::move(*this))); }
};

/// 0, 1, 2 and so on.
[[nodiscard]] std::vector<std::int64_t> all_rows(const Table& table);

/// The position of a column given by name or index. The error starts with `flag`: the option, or the file.
[[nodiscard]] std::size_t find_column(std::span<const std::string> names, std::string_view name_or_index,
                                      std::string_view flag);

/// Names blanks by their index, and repeats "a.1", "a.2", ... with a note.
void make_names_unique(std::vector<std::string>& names, std::vector<std::string>& notes);

/// Sentences on columns. A table of pixels has hundreds with the same thing to say, so only the first are
/// kept.
class ColumnNotes {
 public:
  /// `remark` follows the column's name. An empty one is passed over.
  void add(const std::string& column, const std::string& remark);
  void append_to(std::vector<std::string>& notes) const;

 private:
  std::vector<std::string> notes_;
  std::vector<std::string> further_columns_;
};

/// In quotes, cut short, and without control characters, for a message.
[[nodiscard]] std::string quote(std::string_view cell);
/// The first few, quoted, and how many more there are.
[[nodiscard]] std::string quote_list(std::span<const std::string> names);

}  // namespace hl::io
