// The stretch of a text file that is being split into rows.
#pragma once

#include <exception>

#include "tabular/read/text_input.hpp"

namespace hl::io {

/// A fault in the file is thrown only when a row needs the text behind it, so which error comes first does
/// not depend on how far the window reads ahead.
class TextWindow {
 public:
  TextWindow(InputFile file, const std::optional<std::string>& encoding)
      : path_(file.path()), input_(std::move(file), encoding) {}

  /// Holds no zero byte, and is followed by one. Valid until the next `fill` or `extend`.
  [[nodiscard]] std::string_view text() const { return std::string_view(buffer_).substr(position_); }
  /// Whether the file ends with `text`.
  [[nodiscard]] bool ended() const { return ended_; }
  /// Whether a fault follows `text`.
  [[nodiscard]] bool failed() const { return fault_ != nullptr; }
  [[nodiscard]] bool exhausted() const { return ended_ && text().empty(); }
  [[nodiscard]] std::int64_t lines_above() const { return lines_above_; }

  /// Moves the start of `text` past whole rows.
  void drop(std::size_t bytes, std::int64_t lines) {
    position_ += bytes;
    lines_above_ += lines;
  }
  /// Makes `text` longer than `bytes`, if the file allows.
  void fill(std::size_t bytes);
  /// Reads on, because `text` holds no whole row. Throws for a fault, or if the row is past the limit.
  void extend();

 private:
  std::filesystem::path path_;
  TextInput input_;
  std::string buffer_;
  std::size_t position_ = 0;
  std::int64_t lines_above_ = 0;
  bool ended_ = false;
  std::exception_ptr fault_;
};

}  // namespace hl::io
