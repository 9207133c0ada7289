#include "tabular/read/text_window.hpp"

#include <algorithm>
#include <utility>

#include "tabular/read/limits.hpp"
#include "tensor/text.hpp"

namespace hl::io {

void TextWindow::fill(std::size_t bytes) {
  if (text().size() > bytes || ended_ || failed()) return;
  buffer_.erase(0, std::exchange(position_, 0));
  while (!ended_ && buffer_.size() <= bytes) {
    const std::size_t sound = buffer_.size();
    try {
      ended_ = !input_.append_to(buffer_);
    } catch (const DataError&) {
      fault_ = std::current_exception();
      buffer_.resize(sound);
      return;
    }
  }
}

void TextWindow::extend() {
  const std::string_view row = text();
  if (row.size() > kMaxLineBytes) {
    const std::string problem =
        hl::text("line ", lines_above_ + 1, " is longer than the limit of ", kMaxLineBytes >> 20, " MiB");
    if (row.find_first_of("\r\n") == std::string_view::npos) throw LimitError(file_error(path_, problem));
    throw file_error(path_, problem + ", or opens a quote that is never closed");
  }
  if (failed()) std::rethrow_exception(fault_);
  // Doubling keeps the repeated scans of a long row linear.
  fill(std::min(2 * row.size(), kMaxLineBytes));
}

}  // namespace hl::io
