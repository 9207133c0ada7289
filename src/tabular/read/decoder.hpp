// Turns text in any encoding into UTF-8, through iconv.
#pragma once

#include <iconv.h>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace hl::io {

class Decoder {
 public:
  /// Throws ValueError if iconv does not know the encoding.
  explicit Decoder(const std::string& encoding);

  /// Moves whole characters from `bytes` to `out`. False if it has stopped at an invalid one.
  [[nodiscard]] bool decode(std::string_view& bytes, std::string& out);
  /// Appends the last letter, which some encodings hold back in case an accent follows.
  void finish(std::string& out) { convert(nullptr, nullptr, out); }

 private:
  bool convert(char** in, std::size_t* left, std::string& out);

  /// Large, since iconv does part of its work again each time that this fills.
  std::string buffer_ = std::string(std::size_t{1} << 16, '\0');
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
};

}  // namespace hl::io
