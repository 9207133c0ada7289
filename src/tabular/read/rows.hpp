// The rows of data in one piece of a text file.
#pragma once

#include "tabular/read/layout.hpp"

namespace hl::io {

/// Passes over repeats of the header, comments and empty rows, and throws for a row of the wrong width.
/// Neighbours in an array are filled by different threads, hence the alignment.
class alignas(64) DataRows {
 public:
  DataRows(const Source& source, const Layout& layout);

  /// Takes the whole rows that start from `begin` and before `end` in the window's text. The last may reach
  /// further. `lines_above` counts for the errors alone.
  void split(const TextWindow& window, std::size_t begin, std::size_t end, std::int64_t lines_above);
  /// Says what lies above the piece: lines, and blank ones that become rows because data follow them.
  void place(std::int64_t lines_above, std::int64_t blanks_above) {
    lines_above_ = lines_above;
    blanks_above_ = blanks_above;
  }

  [[nodiscard]] std::size_t size() const { return starts_.size(); }
  [[nodiscard]] std::string_view cell(std::size_t row, std::size_t column) const {
    return cells_[row * width_ + column];
  }
  [[nodiscard]] std::int64_t line(std::size_t row) const { return lines_above_ + starts_[row]; }
  /// Rows of empty cells, which come before those that `size` counts.
  [[nodiscard]] std::int64_t blanks_above() const { return blanks_above_; }
  /// Blank lines at the end, which are rows if a later piece has data.
  [[nodiscard]] std::int64_t blanks_below() const { return blanks_below_; }

  /// Where the next piece has to begin.
  [[nodiscard]] std::size_t stop() const { return splitter_.position(); }
  [[nodiscard]] std::int64_t lines() const { return lines_; }
  /// Repeated headers and comments.
  [[nodiscard]] std::int64_t skipped() const { return skipped_; }
  /// Rows that equal the header, and were kept since they could be data.
  [[nodiscard]] std::int64_t lookalikes() const { return lookalikes_; }
  /// Where a row was first Splitter::suspect; else 0.
  [[nodiscard]] std::int64_t suspect_line() const { return suspect_ == 0 ? 0 : lines_above_ + suspect_; }

 private:
  [[nodiscard]] bool is_data(std::span<const std::string_view> cells, std::int64_t line);

  const Source* source_;
  const Layout* layout_;
  std::size_t width_;
  Splitter splitter_;
  Cells cells_;
  /// Each row's line, counted like `suspect_` from 1 at the top of the piece.
  std::vector<std::int64_t> starts_;
  std::int64_t suspect_ = 0;
  std::int64_t lines_ = 0;
  std::int64_t skipped_ = 0;
  std::int64_t lookalikes_ = 0;
  std::int64_t lines_above_ = 0;
  std::int64_t blanks_above_ = 0;
  std::int64_t blanks_below_ = 0;
};

}  // namespace hl::io
