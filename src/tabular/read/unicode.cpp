#include "tabular/read/unicode.hpp"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <new>

#include "tabular/read/decoder.hpp"

namespace hl::io {
namespace {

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

/// Asked of iconv once, since a call for each cell would add a tenth to reading a table with many accents.
std::array<std::string, 256> windows_letters() {
  Decoder decoder("WINDOWS-1252");
  std::array<std::string, 256> letters;
  for (char32_t code = 0; code < letters.size(); ++code) {
    const char byte = static_cast<char>(code);
    // Five bytes are unassigned. Windows reads them as the control characters of the same numbers.
    if (std::string_view one(&byte, 1); !decoder.decode(one, letters[code])) append_utf8(letters[code], code);
  }
  return letters;
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (utf8proc_int32_t code = 0; !bytes.empty();) {
    const bool ascii = (bytes[0] & 0x80) == 0;
    const utf8proc_ssize_t size = ascii ? 1 : utf8proc_iterate(bytes_of(bytes), std::ssize(bytes), &code);
    if (size < 0) return false;
    bytes.remove_prefix(size);
  }
  return true;
}

std::string from_windows_1252(std::string_view bytes) {
  static const std::array<std::string, 256> letters = windows_letters();
  std::string out;
  for (const unsigned char byte : bytes) {
    for (const char part : letters[byte]) out += part;
  }
  return out;
}

std::string to_utf8(std::string_view bytes) {
  return is_utf8(bytes) ? std::string(bytes) : from_windows_1252(bytes);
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
