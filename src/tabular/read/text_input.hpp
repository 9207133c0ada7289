// A text file as a stream of bytes in which ASCII stands for itself.
#pragma once

#include <optional>

#include "formats/file.hpp"
#include "tabular/read/decoder.hpp"

namespace hl::io {

/// Inflates gzip, drops a byte order mark, and turns UTF-16 or a named encoding into UTF-8.
class TextInput {
 public:
  TextInput(InputFile file, const std::optional<std::string>& encoding);

  /// Appends the next piece to `out`; false at the end. Throws for a file that is not text.
  bool append_to(std::string& out);

 private:
  void decode(std::string_view piece, std::string& out);

  std::filesystem::path path_;
  InputFile file_;
  std::string piece_;
  std::optional<std::string> named_;
  /// Without one, the bytes pass as they are.
  std::optional<Decoder> decoder_;
  /// The start of a character that ends in the next piece.
  std::string undecoded_;
  std::int64_t total_ = 0;
  bool size_checked_ = false;
};

}  // namespace hl::io
