// Tables, read from the files that people really save. docs/tables.md has the rules.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hl {

namespace io {
struct ColumnData;
struct TableData;
}  // namespace io

enum class ColumnType : std::uint8_t { Numeric, Categorical, Date };

/// "numeric", "categorical" or "date".
[[nodiscard]] std::string to_string(ColumnType type);

/// How to read 03/04/2020.
enum class DateOrder : std::uint8_t { Auto, DayFirst, MonthFirst };

/// From "auto", "dmy" or "mdy".
[[nodiscard]] DateOrder parse_date_order(std::string_view name);

/// Whatever is left unset is inferred. Errors name each field by its flag: `skip_lines` is --skip-lines.
struct ReadOptions {
  /// A blank stands for any run of blanks and tabs.
  std::optional<char> separator{};
  /// '.' or ','. The other one may then group thousands.
  std::optional<char> decimal{};
  std::optional<bool> header{};
  /// Lines above the table, its header not counted.
  std::optional<std::int64_t> skip_lines{};
  /// Spellings of a missing value, besides the usual ones.
  std::vector<std::string> missing{};
  /// Columns, by name or index, whose cells are categories even if they look like numbers.
  std::vector<std::string> categorical{};
  /// Columns, by name or index, in which whatever is not a number is missing.
  std::vector<std::string> numeric{};
  DateOrder date_order = DateOrder::Auto;
  /// Usual spellings of a missing value, such as NA, that are categories in this table.
  std::vector<std::string> not_missing{};
  /// A year of two digits is one of the hundred that start with this.
  std::optional<int> first_year{};
  /// Of a text file, as `iconv -l` names it. UTF-8, UTF-16 and Windows-1252 need none.
  std::optional<std::string> encoding{};
  /// For files that the caller has converted, such as Parquet, the CSV that is read in the place of each: in
  /// UTF-8, with commas and decimal points. Errors and notes name the original.
  std::map<std::filesystem::path, std::filesystem::path> converted{};
};

/// The cells that count as missing among categories, unless ReadOptions says otherwise. The empty one is
/// first.
[[nodiscard]] std::vector<std::string> usual_missing_spellings();

/// A handle to one column, which keeps its table alive.
class Column {
 public:
  /// Unique in its table. A column that the file does not name is named by its zero-based index.
  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] ColumnType type() const noexcept;
  /// The number of missing cells.
  [[nodiscard]] std::int64_t missing() const noexcept;
  /// The number of different categories in a categorical column; 0 for the other types.
  [[nodiscard]] std::int64_t categories() const noexcept;
  /// The mean of the finite numbers or dates; NaN if there are none.
  [[nodiscard]] double mean() const;
  /// Why the column cannot be trusted, and what settles it; empty if it can. An Encoder that needs the column
  /// throws this. Until then, the cells at fault read as missing.
  [[nodiscard]] const std::string& problem() const noexcept;

  /// A number, or a date in seconds since 1970 UTC; NaN if missing. Throws TypeError for a category.
  [[nodiscard]] double number(std::int64_t row) const;
  /// A cell in UTF-8; empty if missing. Dates are ISO 8601. Numbers are spelled as in the file if the column
  /// has few different ones.
  [[nodiscard]] std::string text(std::int64_t row) const;

 private:
  friend class Table;
  explicit Column(std::shared_ptr<const io::ColumnData> data) : data_(std::move(data)) {}

  std::shared_ptr<const io::ColumnData> data_;
};

/// A handle to columns of equal length. They never change, so threads may share them.
class Table {
 public:
  [[nodiscard]] std::int64_t rows() const noexcept;
  [[nodiscard]] std::vector<Column> columns() const;
  /// By name or, if no column has that name, by zero-based index. Throws ValueError, listing the names.
  [[nodiscard]] Column column(std::string_view name_or_index) const;
  /// Whether the file names its columns.
  [[nodiscard]] bool has_header() const noexcept;
  /// What was skipped, renamed or assumed, in sentences for the user.
  [[nodiscard]] const std::vector<std::string>& notes() const noexcept;

 private:
  friend class Encoder;
  friend struct io::TableData;
  explicit Table(std::shared_ptr<const io::TableData> data) : data_(std::move(data)) {}

  std::shared_ptr<const io::TableData> data_;
};

/// Reads delimited text, NPY, NPZ or IDX, gzipped or not, whatever the file's name. Throws DataError for a
/// file that is damaged, ambiguous or past a limit, and ValueError for options that make no sense.
/// To read a file for a trained model, use Encoder::read.
[[nodiscard]] Table read_table(const std::filesystem::path& path, const ReadOptions& options = {});

}  // namespace hl
