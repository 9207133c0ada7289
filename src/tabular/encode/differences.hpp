// Ways in which a file for a trained model can be read without an error, and still not mean what it seems to.
#pragma once

#include "tabular/encode/encoder_data.hpp"

namespace hl::io {

/// Compares a file, whole or a part at a time, with what the model was trained on.
class Differences {
 public:
  explicit Differences(const EncoderData& encoder) : encoder_(&encoder), inputs_(encoder.columns.size()) {}

  void add(const TableData& part);
  /// A note for each difference.
  void append_to(std::vector<std::string>& notes) const;

 private:
  /// The rows that hold one kind of cell, and the first such cell.
  struct Cases {
    std::int64_t rows = 0;
    std::string example;

    void add(const ColumnData& column, std::int64_t row) {
      if (rows++ == 0) example = column.text(row);
    }
  };

  /// One input of the model, over all rows so far.
  struct Input {
    std::int64_t missing = 0;
    /// Categories that the model does not know, and those that it knows by another spelling.
    Cases unknown;
    Cases respelled;
    /// Numbers far outside the training range, or clamped.
    Cases outside;
    // Of the other numbers.
    std::int64_t inside = 0;
    double sum = 0.0;
    double low = std::numeric_limits<double>::infinity();
    double high = -low;
  };

  void add_categories(const ColumnData& column, std::size_t input);
  void add_numbers(const ColumnData& column, std::size_t input);
  [[nodiscard]] std::string on_missing(std::size_t input) const;
  [[nodiscard]] std::string on_numbers(std::size_t input) const;
  [[nodiscard]] std::string count(const Cases& cases) const;

  const EncoderData* encoder_;
  std::vector<Input> inputs_;
  std::int64_t rows_ = 0;
  /// Columns with a percent sign in only one of the files.
  Dictionary rescaled_;
  /// The training file's name for each column, if they were matched by position.
  std::vector<std::string> taken_as_;
};

}  // namespace hl::io
