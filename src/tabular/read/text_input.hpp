// A text file as a stream of bytes in which ASCII stands for itself.
#pragma once

#include "formats/file.hpp"

namespace hl::io {

/// Inflates gzip, drops a byte order mark, and turns UTF-16 into UTF-8.
class TextInput {
 public:
  explicit TextInput(InputFile file);

  /// Appends the next piece to `out`; false at the end. Throws for a file that is not text.
  bool append_to(std::string& out);

 private:
  enum class Encoding { Unknown, Bytes, Utf16Little, Utf16Big };

  void detect_encoding(std::string_view& piece);
  void append_utf16(std::string_view piece, std::string& out);

  std::filesystem::path path_;
  InputFile file_;
  std::string piece_;
  Encoding encoding_ = Encoding::Unknown;
  char32_t high_surrogate_ = 0;
  std::int64_t total_ = 0;
  bool size_checked_ = false;
};

}  // namespace hl::io
