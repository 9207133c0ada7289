#include "tabular/read/decoder.hpp"

#include <cerrno>
#include <cstdint>

#include "hotloop/error.hpp"
#include "tabular/read/data.hpp"

namespace hl::io {

Decoder::Decoder(const std::string& encoding) {
  // To iconv, no name means the locale's encoding.
  iconv_t converter = iconv_open("UTF-8", encoding.empty() ? "none" : encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw ValueError("this system has no encoding " + quote(encoding) +
                     "; iconv -l lists those for --encoding");
  converter_.reset(converter);
}

bool Decoder::convert(char** in, std::size_t* left, std::string& out) {
  for (;;) {
    char* end = buffer_.data();
    std::size_t room = buffer_.size();
    const int status = iconv(converter_.get(), in, left, &end, &room) == SIZE_MAX ? errno : 0;
    out.append(buffer_.data(), buffer_.size() - room);
    if (status != E2BIG) return status != EILSEQ;
  }
}

bool Decoder::decode(std::string_view& bytes, std::string& out) {
  char* in = const_cast<char*>(bytes.data());
  std::size_t left = bytes.size();
  const bool valid = convert(&in, &left, out);
  bytes = {in, left};
  return valid;
}

}  // namespace hl::io
