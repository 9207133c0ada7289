#include "io/table/unicode.hpp"

#include <array>
#include <bit>

namespace hl::io {
namespace {

// Windows-1252 from 0x80 to 0x9F. Elsewhere it equals Unicode.
constexpr std::array<char16_t, 32> kWindows{0x20AC, 0x81,   0x201A, 0x192,  0x201E, 0x2026, 0x2020, 0x2021,
                                            0x2C6,  0x2030, 0x160,  0x2039, 0x152,  0x8D,   0x17D,  0x8F,
                                            0x90,   0x2018, 0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
                                            0x2DC,  0x2122, 0x161,  0x203A, 0x153,  0x9D,   0x17E,  0x178};

bool is_character(char32_t code) { return code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF); }

int trailing_bytes(char32_t code) {
  if (code < 0x800) return code < 0x80 ? 0 : 1;
  return code < 0x10000 ? 2 : 3;
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (std::size_t i = 0; i < bytes.size();) {
    const auto lead = static_cast<unsigned char>(bytes[i++]);
    if (lead < 0x80) continue;
    const int trailing = std::countl_one(lead) - 1;
    if (trailing < 1 || trailing > 3 || i + trailing > bytes.size()) return false;
    char32_t code = lead & (0x3F >> trailing);
    for (int k = 0; k < trailing; ++k, ++i) {
      if ((bytes[i] & 0xC0) != 0x80) return false;
      code = code << 6 | (bytes[i] & 0x3F);
    }
    if (!is_character(code) || trailing_bytes(code) != trailing) return false;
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
  if (!is_character(code)) code = 0xFFFD;
  const int trailing = trailing_bytes(code);
  out += static_cast<char>(trailing == 0 ? code : 0xFF80U >> trailing | code >> 6 * trailing);
  for (int k = trailing - 1; k >= 0; --k) out += static_cast<char>(0x80 | (code >> 6 * k & 0x3F));
}

}  // namespace hl::io
