// The rows of data in a text file.
#pragma once

#include "io/table/layout.hpp"

namespace hl::io {

/// Passes over the header, its repeats, comments and empty rows, and throws for a row of the wrong width.
class DataRows {
 public:
  DataRows(const Source& source, const Layout& layout);

  /// Moves to the next row; false at the end.
  bool next();

  [[nodiscard]] std::string_view operator[](std::size_t column) const {
    return blanks_ahead_ == 0 && column < records_.cells().size() ? records_.cells()[column]
                                                                  : std::string_view();
  }
  [[nodiscard]] std::int64_t line() const { return records_.line() - blanks_ahead_; }
  [[nodiscard]] std::size_t bytes() const { return records_.bytes(); }
  /// Repeated headers and comments passed over so far.
  [[nodiscard]] std::int64_t skipped() const { return skipped_; }
  [[nodiscard]] std::int64_t suspect_line() const { return records_.suspect_line(); }

 private:
  [[nodiscard]] bool is_data();

  const Source* source_;
  const Layout* layout_;
  Records records_;
  std::int64_t skipped_ = 0;
  /// Blank lines still to be handed out as rows, before the current record.
  std::int64_t blanks_ahead_ = 0;
};

}  // namespace hl::io
