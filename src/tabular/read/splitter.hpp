// Splits delimited text into rows of cells.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "tabular/read/text_window.hpp"

namespace hl::io {

using Cells = std::vector<std::string_view>;

/// Stands for any run of blanks and tabs.
constexpr char kBlanks = ' ';
/// Makes each line one cell.
constexpr char kNoSeparator = '\0';

/// It only reads the window, so several may work on one at a time.
class Splitter {
 public:
  enum class Quotes { Enclose, AreText };

  Splitter(std::filesystem::path path, char separator, Quotes quotes = Quotes::Enclose);

  /// Takes a row to start at `position` in the window's text. This invalidates the cells so far.
  void start(const TextWindow& window, std::size_t position, std::int64_t lines_above);
  /// Appends the next row's cells: unquoted, trimmed UTF-8, and none for a blank line. False, with nothing
  /// appended, if the window holds no further whole row.
  bool append_row(Cells& cells);

  /// Where the next row starts in the window's text, and the lines above that.
  [[nodiscard]] std::size_t position() const { return next_ - text_.data(); }
  [[nodiscard]] std::int64_t lines_read() const { return lines_read_; }
  /// Whether a quoted cell of the last row holds what look like rows, as two stray quotes would make it.
  [[nodiscard]] bool suspect() const { return suspect_; }

 private:
  // These return null if the row may go on past the window.
  const char* split(const char* at, Cells& cells);
  const char* take_quoted(const char* at, Cells& cells);

  const char* skip_padding(const char* at) const;
  const char* cell_end(const char* at) const;
  bool is_ascii(const char* first, const char* last);
  void decode(std::span<std::string_view> cells);
  [[nodiscard]] DataError error(const std::string& problem) const;

  std::filesystem::path path_;
  char separator_;
  bool quoting_;
  std::array<bool, 256> ends_cell_{};

  std::string_view text_;
  bool ended_ = false;
  const char* start_ = nullptr;
  const char* next_ = nullptr;
  /// The verdict on the text from the current row to `checked_`.
  bool ascii_ = true;
  const char* checked_ = nullptr;

  /// Cells that had to be rewritten.
  std::deque<std::string> rewritten_;
  std::int64_t lines_read_ = 0;
  std::int64_t quoted_lines_ = 0;
  bool suspect_ = false;
};

}  // namespace hl::io
