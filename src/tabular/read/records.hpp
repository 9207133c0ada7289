// The rows at the top of a text file, one at a time.
#pragma once

#include "tabular/read/source.hpp"
#include "tabular/read/splitter.hpp"

namespace hl::io {

class Records {
 public:
  /// Starts after `skip_lines` lines, whatever quotes they hold.
  Records(const Source& source, char separator, std::int64_t skip_lines);

  /// Moves to the next row; false at the end.
  bool next() { return next(splitter_); }

  /// As from Splitter, and valid until the next call.
  [[nodiscard]] const Cells& cells() const { return cells_; }
  /// Where the row starts, counted from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }
  /// The length of all rows so far.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// Where a row was first Splitter::suspect; else 0.
  [[nodiscard]] std::int64_t suspect_line() const { return suspect_line_; }

  /// Gives up the text below the current row.
  [[nodiscard]] TextWindow rest() && { return std::move(window_); }

 private:
  bool next(Splitter& splitter);

  TextWindow window_;
  Splitter splitter_;
  Cells cells_;
  std::int64_t line_ = 0;
  std::int64_t suspect_line_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace hl::io
