#include "tabular/read/rows.hpp"

#include <algorithm>
#include <utility>

#include "tensor/text.hpp"

namespace hl::io {

DataRows::DataRows(const Source& source, const Layout& layout)
    : source_(&source), layout_(&layout), width_(layout.width), splitter_(source.path, layout.separator) {}

bool DataRows::is_data(std::span<const std::string_view> cells, std::int64_t line) {
  const std::size_t width = std::min(cells.size(), width_);
  const bool fits = cells.size() >= layout_->least_width &&
                    std::ranges::all_of(cells.subspan(width), &std::string_view::empty);
  if (std::ranges::all_of(cells, &std::string_view::empty)) return fits && source_->schema != nullptr;

  const bool comment =
      !fits && cells[0].starts_with('#') && (cells.size() == 1 || cells[0] == "#" || cells[0][1] == ' ');
  const bool is_repeat = fits && !layout_->header.empty() &&
                         std::ranges::equal(cells.first(width), std::span(layout_->header).first(width));
  if (comment || (is_repeat && layout_->distinct_header)) {
    ++skipped_;
    return false;
  }
  lookalikes_ += is_repeat ? 1 : 0;
  if (fits) return true;
  if (cells.size() == 1 && cells[0] == "\x1A") return false;  // How DOS ended a file.
  throw file_error(source_->path,
                   text("line ", line, " has ", cells.size(), cells.size() == 1 ? " cell" : " cells",
                        ", but the table has ", width_,
                        " columns; mend the line or, if the cells are split wrongly, pass --separator"));
}

void DataRows::split(const TextWindow& window, std::size_t begin, std::size_t end, std::int64_t lines_above) {
  splitter_.start(window, begin, lines_above);
  cells_.clear();
  starts_.clear();
  suspect_ = lines_ = skipped_ = lookalikes_ = blanks_below_ = 0;
  // In a lone column, a blank line between rows is a missing value, which a model still has to answer.
  const bool keep_blanks = width_ == 1 && source_->schema != nullptr;
  while (splitter_.position() < end && splitter_.append_row(cells_)) {
    const std::int64_t start = lines_ + 1;
    lines_ = splitter_.lines_read() - lines_above;
    if (suspect_ == 0 && splitter_.suspect()) suspect_ = start;
    const std::span row = std::span(cells_).subspan(size() * width_);
    if (!is_data(row, lines_above + start)) {
      blanks_below_ += keep_blanks && row.empty() ? 1 : 0;
    } else if (blanks_below_ > 0) {
      cells_.insert(cells_.begin() + std::ssize(starts_), blanks_below_, std::string_view());
      starts_.insert(starts_.end(), std::exchange(blanks_below_, 0) + 1, start);
    } else {
      starts_.push_back(start);
    }
    cells_.resize(size() * width_);
  }
}

}  // namespace hl::io
