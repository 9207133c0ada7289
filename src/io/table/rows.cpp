#include "io/table/rows.hpp"

#include <algorithm>

#include "tensor/text.hpp"

namespace hl::io {

DataRows::DataRows(const Source& source, const Layout& layout)
    : source_(&source), layout_(&layout), records_(source.path, layout.separator, layout.skip_lines) {
  if (!layout.header.empty()) records_.next();
}

bool DataRows::is_data() {
  const Cells& cells = records_.cells();
  const std::size_t width = std::min(cells.size(), layout_->width);
  const bool fits = cells.size() >= layout_->least_width &&
                    std::ranges::all_of(std::span(cells).subspan(width), &std::string_view::empty);
  if (std::ranges::all_of(cells, &std::string_view::empty)) return fits && source_->schema != nullptr;

  const bool comment =
      !fits && cells[0].starts_with('#') && (cells.size() == 1 || cells[0] == "#" || cells[0][1] == ' ');
  if (comment ||
      (fits && layout_->distinct_header &&
       std::ranges::equal(std::span(cells).first(width), std::span(layout_->header).first(width)))) {
    ++skipped_;
    return false;
  }
  if (fits) return true;
  if (cells.size() == 1 && cells[0] == "\x1A") return false;  // How DOS ended a file.
  throw file_error(source_->path,
                   text("line ", records_.line(), " has ", cells.size(),
                        cells.size() == 1 ? " cell" : " cells", ", but the table has ", layout_->width,
                        " columns; mend the line or, if the cells are split wrongly, pass --separator"));
}

bool DataRows::next() {
  if (blanks_ahead_ > 0) {
    --blanks_ahead_;
    return true;
  }
  // In a lone column, a blank line between rows is a missing value, which a model still has to answer.
  const bool keep_blanks = layout_->width == 1 && source_->schema != nullptr;
  std::int64_t blanks = 0;
  while (records_.next()) {
    if (is_data()) {
      blanks_ahead_ = blanks;
      return true;
    }
    blanks += keep_blanks && records_.cells().empty() ? 1 : 0;
  }
  return false;
}

}  // namespace hl::io
