// The text holds no zero bytes, so the one that follows it stops every scan.
#include "tabular/read/splitter.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tabular/read/cell.hpp"
#include "tabular/read/limits.hpp"
#include "tabular/read/unicode.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

bool ends_row(char letter) { return letter == '\n' || letter == '\r' || letter == '\0'; }

}  // namespace

Splitter::Splitter(std::filesystem::path path, char separator, Quotes quotes)
    : path_(std::move(path)), separator_(separator), quoting_(quotes == Quotes::Enclose) {
  ends_cell_['\0'] = ends_cell_['\n'] = ends_cell_['\r'] = true;
  ends_cell_[static_cast<unsigned char>(separator)] = true;
  if (separator == kBlanks) ends_cell_['\t'] = true;
}

void Splitter::start(const TextWindow& window, std::size_t position, std::int64_t lines_above) {
  text_ = window.text();
  ended_ = window.ended();
  start_ = next_ = checked_ = text_.data() + position;
  lines_read_ = lines_above;
  rewritten_.clear();
}

DataError Splitter::error(const std::string& problem) const {
  return file_error(path_, text("line ", lines_read_ + 1, " ", problem));
}

const char* Splitter::skip_padding(const char* at) const {
  while (*at == ' ' || (*at == '\t' && separator_ != '\t')) ++at;
  return at;
}

const char* Splitter::cell_end(const char* at) const {
  // Eight bytes at a time, find the first that is the separator or a control character up to CR.
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  for (const char* const end = text_.data() + text_.size(); end - at >= 8; at += 8) {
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

const char* Splitter::take_quoted(const char* at, Cells& cells) {
  bool escapes = false;
  const char* close = std::strchr(at + 1, '"');
  for (; close != nullptr && close[1] == '"'; escapes = true) close = std::strchr(close + 2, '"');
  if (close == nullptr) {
    if (ended_) throw error("opens a quote that is never closed");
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
    cells.push_back(trim({at, end}));
    return end;
  }

  quoted_lines_ += lines;
  suspect_ |= lines >= 2 && separator_ != kBlanks && std::count(at, close, separator_) >= 2 * lines;
  std::string_view cell(at + 1, close);
  if (escapes) {
    std::string& plain = rewritten_.emplace_back();
    for (std::size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) plain += cell[i];
    cell = plain;
  }
  cells.push_back(trim(cell));
  return end;
}

const char* Splitter::split(const char* at, Cells& cells) {
  const std::size_t most = cells.size() + kMaxColumns;
  suspect_ = false;
  quoted_lines_ = 0;
  at = skip_padding(at);
  for (bool more = !ends_row(*at); more;) {
    if (cells.size() == most) {
      throw LimitError(error(text("has more than the limit of ", kMaxColumns, " columns")));
    }
    if (*at == '"' && quoting_) {
      at = take_quoted(at, cells);
      if (at == nullptr) return nullptr;
    } else {
      const char* const first = at;
      const char* last = at = cell_end(at);
      while (last != first && is_blank(last[-1])) --last;
      cells.emplace_back(first, last);
    }
    if (ends_row(*at)) break;
    at = skip_padding(at + 1);
    more = separator_ != kBlanks || !ends_row(*at);
  }
  if (!ended_ && (*at == '\0' || (*at == '\r' && at[1] == '\0'))) return nullptr;
  if (*at == '\r') ++at;
  return *at == '\n' ? at + 1 : at;
}

/// May be false for a row that is ASCII. It looks ahead, since short rows are slow to check one by one.
bool Splitter::is_ascii(const char* first, const char* last) {
  if (last <= checked_) return ascii_;
  constexpr std::ptrdiff_t kAhead = 2048;
  checked_ = last + std::min({kAhead, first - start_, text_.data() + text_.size() - last});
  unsigned char bits = 0;
  for (const unsigned char byte : std::string_view(first, checked_)) bits |= byte;
  ascii_ = bits < 0x80;
  return ascii_;
}

void Splitter::decode(std::span<std::string_view> cells) {
  constexpr std::string_view kHardSpace = "\u00A0";
  constexpr std::string_view kByteOrderMark = "\uFEFF";  // In mid-file, where two files were joined.
  for (std::string_view& cell : cells) {
    if (!is_utf8(cell)) cell = rewritten_.emplace_back(from_windows_1252(cell));
    if (cell.starts_with(kByteOrderMark)) cell.remove_prefix(kByteOrderMark.size());
    while (cell.starts_with(kHardSpace)) cell = trim(cell.substr(kHardSpace.size()));
    while (cell.ends_with(kHardSpace)) cell = trim(cell.substr(0, cell.size() - kHardSpace.size()));
  }
}

bool Splitter::append_row(Cells& cells) {
  if (position() == text_.size()) return false;
  const std::size_t before = cells.size();
  const char* const last = split(next_, cells);
  if (last == nullptr) {
    cells.resize(before);
    return false;
  }
  if (!is_ascii(next_, last)) decode(std::span(cells).subspan(before));
  next_ = last;
  lines_read_ += 1 + quoted_lines_;
  return true;
}

}  // namespace hl::io
