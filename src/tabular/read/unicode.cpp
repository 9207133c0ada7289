#include "tabular/read/unicode.hpp"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <new>

namespace hl::io {
namespace {

// Windows-1252 from 0x80 to 0x9F. Elsewhere it equals Unicode.
constexpr std::array<char16_t, 32> kWindows{0x20AC, 0x81,   0x201A, 0x192,  0x201E, 0x2026, 0x2020, 0x2021,
                                            0x2C6,  0x2030, 0x160,  0x2039, 0x152,  0x8D,   0x17D,  0x8F,
                                            0x90,   0x2018, 0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
                                            0x2DC,  0x2122, 0x161,  0x203A, 0x153,  0x9D,   0x17E,  0x178};

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

std::string normalize(std::string_view text, utf8proc_option_t form) {
  utf8proc_uint8_t* out = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(bytes_of(text), std::ssize(text), &out, form);
  const std::unique_ptr<void, void (*)(void*)> owner(out, std::free);
  if (size == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  return size < 0 ? std::string(text) : std::string(out, out + size);
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (utf8proc_int32_t code = 0; !bytes.empty();) {
    const utf8proc_ssize_t size = utf8proc_iterate(bytes_of(bytes), std::ssize(bytes), &code);
    if (size < 0) return false;
    bytes.remove_prefix(size);
  }
  return true;
}

std::string to_utf8(std::string_view bytes) {
  if (is_utf8(bytes)) return std::string(bytes);
  std::string out;
  for (const unsigned char byte : bytes) append_utf8(out, byte >> 5 == 4 ? kWindows[byte - 0x80] : byte);
  return out;
}

void append_utf8(std::string& out, char32_t code) {
  if (code < 0x80) return out.push_back(static_cast<char>(code));
  const auto point = static_cast<utf8proc_int32_t>(code);
  std::array<utf8proc_uint8_t, 4> bytes{};
  out.append(
      bytes.data(),
      bytes.data() + utf8proc_encode_char(utf8proc_codepoint_valid(point) ? point : 0xFFFD, bytes.data()));
}

std::string composed(std::string_view text) { return normalize(text, UTF8PROC_COMPOSE); }
std::string decomposed(std::string_view text) { return normalize(text, UTF8PROC_DECOMPOSE); }

}  // namespace hl::io
