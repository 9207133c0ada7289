#include "tabular/read/records.hpp"

namespace hl::io {

Records::Records(const Source& source, char separator, std::int64_t skip_lines)
    : window_(source.open(), source.options.encoding), splitter_(source.path, separator) {
  Splitter lines(source.path, kNoSeparator, Splitter::Quotes::AreText);
  while (window_.lines_above() < skip_lines && next(lines)) {
  }
  cells_.clear();
  bytes_ = 0;
}

bool Records::next(Splitter& splitter) {
  cells_.clear();
  for (; !window_.exhausted(); window_.extend()) {
    splitter.start(window_, 0, window_.lines_above());
    if (!splitter.append_row(cells_)) continue;
    line_ = window_.lines_above() + 1;
    if (suspect_line_ == 0 && splitter.suspect()) suspect_line_ = line_;
    bytes_ += splitter.position();
    window_.drop(splitter.position(), splitter.lines_read() - window_.lines_above());
    return true;
  }
  return false;
}

}  // namespace hl::io
