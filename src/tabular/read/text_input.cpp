#include "tabular/read/text_input.hpp"

#include <array>
#include <utility>

#include "tabular/read/limits.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 16;

/// Null for other text. iconv needs to be told the byte order of a file without a mark.
const char* which_utf16(std::string_view start) {
  if (start.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (start.starts_with("\xFE\xFF")) return "UTF-16BE";
  // Separators, digits and line ends all have a zero for their high byte.
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = start.find('\0'); i < start.size(); ++i) zeros[i % 2] += start[i] == 0 ? 1 : 0;
  const std::size_t stray = 1 + start.size() / 32;
  if (zeros[1] > 4 * zeros[0] + stray) return "UTF-16LE";
  return zeros[0] > 4 * zeros[1] + stray ? "UTF-16BE" : nullptr;
}

}  // namespace

TextInput::TextInput(InputFile file, const std::optional<std::string>& encoding)
    : path_(file.path()),
      file_(std::move(file)),
      piece_(kPieceBytes, '\0'),
      named_(encoding),
      size_checked_(file_.is_pipe()) {
  if (named_) decoder_.emplace(*named_);
}

void TextInput::decode(std::string_view piece, std::string& out) {
  if (!decoder_) return static_cast<void>(out += piece);
  std::string_view rest = undecoded_ += piece;
  for (; !decoder_->decode(rest, out); rest.remove_prefix(2)) {
    if (named_)
      throw file_error(path_, text("is not valid ", *named_, " at byte ", total_ - std::ssize(rest) + 1,
                                   "; check --encoding"));
    out += "\uFFFD";  // In UTF-16, for half a surrogate pair.
  }
  undecoded_.erase(0, undecoded_.size() - rest.size());
  if (!piece.empty()) return;
  if (named_ ? !undecoded_.empty() : undecoded_.size() % 2 != 0)
    throw file_error(path_, "is truncated: it ends inside a " + named_.value_or("UTF-16") + " character");
  decoder_->finish(out);
}

bool TextInput::append_to(std::string& out) {
  const std::string_view piece(piece_.data(), file_.read(std::as_writable_bytes(std::span(piece_))));
  const bool first = total_ == 0;

  // Text that inflates this well may be a bomb: measure it before keeping any more of it.
  total_ += static_cast<std::int64_t>(piece.size());
  if (!size_checked_ && total_ > (512 << 10) && total_ > 20 * file_.stored_position()) {
    check_inflated_size(path_);
    size_checked_ = true;
  }

  if (const char* utf16 = first && !named_ ? which_utf16(piece) : nullptr) decoder_.emplace(utf16);
  const std::size_t before = out.size();
  decode(piece, out);
  if (first && std::string_view(out).substr(before).starts_with("\uFEFF")) out.erase(before, 3);
  if (out.find('\0', before) != std::string::npos) {
    throw file_error(path_, "holds zero bytes, so it is not text in " +
                                named_.value_or("UTF-8, UTF-16 or Windows-1252 (--encoding names another)") +
                                "; nor is it NPY, NPZ or IDX");
  }
  return !piece.empty();
}

}  // namespace hl::io
