// The text holds no zero bytes, so the one that ends the buffer stops every scan.
#include "io/table/records.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "io/table/cell.hpp"
#include "io/table/limits.hpp"
#include "io/table/unicode.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

bool ends_row(char letter) { return letter == '\n' || letter == '\r' || letter == '\0'; }

}  // namespace

Records::Records(const std::filesystem::path& path, char separator, std::int64_t skip_lines)
    : path_(path), input_(path), separator_(kNoSeparator) {
  ends_cell_['\0'] = ends_cell_['\n'] = ends_cell_['\r'] = true;
  while (lines_read_ < skip_lines && next()) {
  }
  bytes_ = 0;
  quoting_ = true;
  separator_ = separator;
  ends_cell_[static_cast<unsigned char>(separator)] = true;
  if (separator == kBlanks) ends_cell_['\t'] = true;
}

DataError Records::error(const std::string& problem) const {
  return file_error(path_, text("line ", lines_read_ + 1, " ", problem));
}

const char* Records::skip_padding(const char* at) const {
  while (*at == ' ' || (*at == '\t' && separator_ != '\t')) ++at;
  return at;
}

const char* Records::cell_end(const char* at) const {
  // Eight bytes at a time, find the first that is the separator or a control character up to CR.
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  for (const char* const end = buffer_.data() + buffer_.size(); end - at >= 8; at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, at, 8);
    const std::uint64_t other = word ^ kOnes * static_cast<unsigned char>(separator_);
    const std::uint64_t found = ((other - kOnes) | (word - kOnes * ('\r' + 1))) & ~word & kOnes << 7;
    if (found == 0) continue;
    at += std::countr_zero(found) / 8;
    break;
  }
  while (!ends_cell_[static_cast<unsigned char>(*at)]) ++at;
  return at;
}

const char* Records::take_quoted(const char* at) {
  bool escapes = false;
  const char* close = std::strchr(at + 1, '"');
  for (; close != nullptr && close[1] == '"'; escapes = true) close = std::strchr(close + 2, '"');
  if (close == nullptr) {
    if (input_ended_) throw error("opens a quote that is never closed");
    return nullptr;
  }

  std::int64_t lines = 0;
  for (const char* p = at; p != close; ++p) lines += *p == '\n' || (*p == '\r' && p[1] != '\n') ? 1 : 0;
  const char* end = separator_ == kBlanks ? close + 1 : skip_padding(close + 1);
  if (cell_end(end) != end) {
    // As in `"Heroes" (live)`, the quotes are part of the text. Across lines they would swallow rows.
    if (lines > 0)
      throw error(text("opens a quote that closes in mid-cell on line ", lines_read_ + 1 + lines));
    end = cell_end(end);
    cells_.push_back(trim({at, end}));
    return end;
  }

  quoted_lines_ += lines;
  if (suspect_line_ == 0 && lines >= 2 && separator_ != kBlanks &&
      std::count(at, close, separator_) >= 2 * lines)
    suspect_line_ = lines_read_ + 1;
  std::string_view cell(at + 1, close);
  if (escapes) {
    std::string& plain = rewritten_.emplace_back();
    for (std::size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) plain += cell[i];
    cell = plain;
  }
  cells_.push_back(trim(cell));
  return end;
}

const char* Records::split(const char* at) {
  cells_.clear();
  rewritten_.clear();
  quoted_lines_ = 0;
  at = skip_padding(at);
  for (bool more = !ends_row(*at); more;) {
    if (cells_.size() == kMaxColumns) {
      throw LimitError(error(text("has more than the limit of ", kMaxColumns, " columns")));
    }
    if (*at == '"' && quoting_) {
      at = take_quoted(at);
      if (at == nullptr) return nullptr;
    } else {
      const char* const first = at;
      const char* last = at = cell_end(at);
      while (last != first && is_blank(last[-1])) --last;
      cells_.emplace_back(first, last);
    }
    if (ends_row(*at)) break;
    at = skip_padding(at + 1);
    more = separator_ != kBlanks || !ends_row(*at);
  }
  if (!input_ended_ && (*at == '\0' || (*at == '\r' && at[1] == '\0'))) return nullptr;
  if (*at == '\r') ++at;
  return *at == '\n' ? at + 1 : at;
}

void Records::refill() {
  buffer_.erase(0, position_);
  position_ = 0;
  if (buffer_.size() > kMaxLineBytes) {
    const std::string problem = text("is longer than the limit of ", kMaxLineBytes >> 20, " MiB");
    if (buffer_.find_first_of("\r\n") == std::string::npos) throw LimitError(error(problem));
    throw error(problem + ", or opens a quote that is never closed");
  }
  // Doubling keeps the repeated scans of a long row linear.
  const std::size_t wanted = std::min(2 * buffer_.size(), kMaxLineBytes);
  do {
    input_ended_ = !input_.append_to(buffer_);
  } while (!input_ended_ && buffer_.size() <= wanted);

  unsigned char bits = 0;
  for (const unsigned char byte : buffer_) bits |= byte;
  ascii_ = bits < 0x80;
}

void Records::decode_cells() {
  constexpr std::string_view kHardSpace = "\u00A0";
  constexpr std::string_view kByteOrderMark = "\uFEFF";  // In mid-file, where two files were joined.
  for (std::string_view& cell : cells_) {
    if (!is_utf8(cell)) cell = rewritten_.emplace_back(to_utf8(cell));
    if (cell.starts_with(kByteOrderMark)) cell.remove_prefix(kByteOrderMark.size());
    while (cell.starts_with(kHardSpace)) cell = trim(cell.substr(kHardSpace.size()));
    while (cell.ends_with(kHardSpace)) cell = trim(cell.substr(0, cell.size() - kHardSpace.size()));
  }
}

bool Records::next() {
  for (;; refill()) {
    if (input_ended_ && position_ == buffer_.size()) return false;
    const char* const first = buffer_.c_str() + position_;
    const char* const last = split(first);
    if (last == nullptr) continue;
    position_ += last - first;
    bytes_ += last - first;
    line_ = lines_read_ + 1;
    lines_read_ = line_ + quoted_lines_;
    if (!ascii_) decode_cells();
    return true;
  }
}

}  // namespace hl::io
