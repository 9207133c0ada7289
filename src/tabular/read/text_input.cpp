#include "tabular/read/text_input.hpp"

#include <array>
#include <utility>

#include "tabular/read/limits.hpp"
#include "tabular/read/unicode.hpp"

namespace hl::io {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 16;  // Even, so that no UTF-16 unit is split.

}  // namespace

TextInput::TextInput(InputFile file)
    : path_(file.path()), file_(std::move(file)), piece_(kPieceBytes, '\0'), size_checked_(file_.is_pipe()) {}

void TextInput::detect_encoding(std::string_view& piece) {
  encoding_ = Encoding::Bytes;
  if (piece.starts_with("\xEF\xBB\xBF")) {
    piece.remove_prefix(3);
  } else if (piece.starts_with("\xFF\xFE") || piece.starts_with("\xFE\xFF")) {
    encoding_ = piece[0] == '\xFF' ? Encoding::Utf16Little : Encoding::Utf16Big;
    piece.remove_prefix(2);
  } else if (piece.size() >= 4) {
    // Separators, digits and line ends all have a zero for their high byte.
    std::array<std::size_t, 2> zeros{};
    for (std::size_t i = 0; i < piece.size(); ++i) zeros[i % 2] += piece[i] == 0 ? 1 : 0;
    const std::size_t stray = 1 + piece.size() / 32;
    if (zeros[1] > 4 * zeros[0] + stray) encoding_ = Encoding::Utf16Little;
    if (zeros[0] > 4 * zeros[1] + stray) encoding_ = Encoding::Utf16Big;
  }
}

void TextInput::append_utf16(std::string_view piece, std::string& out) {
  if (piece.size() % 2 != 0) throw file_error(path_, "is truncated: it ends inside a UTF-16 character");
  const std::size_t high = encoding_ == Encoding::Utf16Little ? 1 : 0;
  for (std::size_t i = 0; i < piece.size(); i += 2) {
    const char32_t unit = (piece[i + high] & 0xFF) << 8 | (piece[i + 1 - high] & 0xFF);
    const char32_t pending = std::exchange(high_surrogate_, 0);
    if (pending != 0 && unit >> 10 == 0x37) {
      append_utf8(out, 0x10000 + ((pending & 0x3FF) << 10 | (unit & 0x3FF)));
      continue;
    }
    if (pending != 0) append_utf8(out, pending);
    if (unit >> 10 == 0x36) {
      high_surrogate_ = unit;
    } else {
      append_utf8(out, unit);
    }
  }
}

bool TextInput::append_to(std::string& out) {
  std::string_view piece(piece_.data(), file_.read(std::as_writable_bytes(std::span(piece_))));
  if (piece.empty()) return false;

  // Text that inflates this well may be a bomb: measure it before keeping any more of it.
  total_ += static_cast<std::int64_t>(piece.size());
  if (!size_checked_ && total_ > (512 << 10) && total_ > 20 * file_.stored_position()) {
    check_inflated_size(path_);
    size_checked_ = true;
  }

  if (encoding_ == Encoding::Unknown) detect_encoding(piece);
  const std::size_t before = out.size();
  if (encoding_ == Encoding::Bytes) {
    out += piece;
  } else {
    append_utf16(piece, out);
  }
  if (out.find('\0', before) != std::string::npos) {
    throw file_error(
        path_,
        "holds zero bytes, so it is not text in UTF-8, UTF-16 or Windows-1252; nor is it NPY, NPZ or IDX");
  }
  return true;
}

}  // namespace hl::io
