// Fills one column from text cells, according to its plan.
#pragma once

#include "tabular/read/rows.hpp"
#include "tabular/read/survey.hpp"

namespace hl::io {

class ColumnBuilder {
 public:
  /// A numeric column remembers its cells' spellings while there are at most `spellings` different ones.
  ColumnBuilder(const Source& source, Plan plan, std::int32_t spellings);

  /// Does all the work on a column of a piece that does not depend on the order of rows, so threads may call
  /// it together. `values` gets an element for each row.
  void parse(const DataRows& rows, std::size_t column, std::span<double> values) const;
  /// Appends the cells that `parse` made `values` of.
  void add(const DataRows& rows, std::size_t column, std::span<double> values);

  /// Whether cells came that the plan may not have foreseen.
  [[nodiscard]] bool surprised() const;
  /// Gives up the rows so far, with the column's problem put into words, and goes on with none.
  [[nodiscard]] ColumnData take(const std::string& name);
  /// Tells of the guesses behind all rows, taken or not. `missing_numbers` has all columns' missing_spelling.
  void explain(const std::string& name, const Dictionary& missing_numbers, ColumnNotes& notes) const;
  /// How the column first spelled a missing number or date, if it did.
  [[nodiscard]] const std::string& missing_spelling() const { return missing_spelling_; }

  [[nodiscard]] const Plan& plan() const { return plan_; }
  /// For the rows to come.
  void change_plan(Plan plan);

 private:
  [[nodiscard]] double parse_slowly(std::string_view cell) const;
  [[nodiscard]] double number_in(std::string_view cell) const;
  [[nodiscard]] double known_number(std::string_view cell) const;
  [[nodiscard]] double known_code(std::string_view cell) const;
  [[nodiscard]] double learn(std::string_view cell, std::int64_t row, std::int64_t line);
  void count_missing(std::string_view cell);
  void append(std::span<const double> values);
  void remember_spelling(std::string_view cell, double value);
  [[nodiscard]] std::string describe_strays() const;

  const Source* source_;
  Plan plan_;
  ColumnData column_;
  std::int32_t spellings_;
  /// Cells that are neither missing nor of the column's type.
  std::int64_t strays_ = 0;
  std::string first_stray_;
  std::int64_t first_stray_line_ = 0;
  bool first_row_strays_ = false;
  /// Cells that were taken as missing, but that may mean something else.
  std::int64_t doubts_ = 0;
  std::string first_doubt_;
  std::string missing_spelling_;
  bool has_codes_ = false;
};

}  // namespace hl::io
