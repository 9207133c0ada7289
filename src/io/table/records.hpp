// Splits delimited text into rows of cells, holding little more than one row at a time.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "io/table/text_input.hpp"

namespace hl::io {

using Cells = std::vector<std::string_view>;

/// Stands for any run of blanks and tabs.
constexpr char kBlanks = ' ';
/// Makes each line one cell.
constexpr char kNoSeparator = '\0';

class Records {
 public:
  /// Starts after `skip_lines` lines, whatever quotes they hold.
  Records(const std::filesystem::path& path, char separator, std::int64_t skip_lines);

  /// Moves to the next row; false at the end.
  bool next();

  /// Unquoted, trimmed UTF-8, valid until the next call. A blank line has no cells.
  [[nodiscard]] const Cells& cells() const { return cells_; }
  /// Where the row starts, counted from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }
  /// The length of all rows so far.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// Where a quoted cell first held what look like rows, as two stray quotes would make it; else 0.
  [[nodiscard]] std::int64_t suspect_line() const { return suspect_line_; }

 private:
  // These return null if the row may go on past the buffer.
  const char* split(const char* at);
  const char* take_quoted(const char* at);

  const char* skip_padding(const char* at) const;
  const char* cell_end(const char* at) const;
  void refill();
  void decode_cells();
  [[nodiscard]] DataError error(const std::string& problem) const;

  std::filesystem::path path_;
  TextInput input_;
  char separator_;
  std::array<bool, 256> ends_cell_{};

  std::string buffer_;
  std::size_t position_ = 0;
  bool input_ended_ = false;
  bool ascii_ = true;
  bool quoting_ = false;

  Cells cells_;
  /// Cells that had to be rewritten.
  std::deque<std::string> rewritten_;
  std::int64_t line_ = 0;
  std::int64_t lines_read_ = 0;
  std::int64_t quoted_lines_ = 0;
  std::int64_t suspect_line_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace hl::io
