#include "formats/export/c_source.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "tensor/text.hpp"

namespace hl::io::c {
namespace {

template <class T>
std::string decimal(T value) {
  std::array<char, 32> digits{};
  return {
      digits.data(),
      std::to_chars(digits.data(), digits.data() + digits.size(), value, std::chars_format::scientific).ptr};
}

}  // namespace

std::string literal(float value) {
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  return std::isnan(value) ? "NAN" : decimal(value) + "f";
}

std::string literal(double value) {
  if (std::isinf(value)) return value < 0 ? "-HUGE_VAL" : "HUGE_VAL";
  return decimal(value);
}

std::string literal(const std::string& value) {
  std::string result = "\"";
  for (const char c : value) {
    const int byte = static_cast<unsigned char>(c);
    const bool plain = byte >= ' ' && byte <= '~' && std::string_view("\"\\?@*").find(c) == std::string::npos;
    result += plain ? std::string(1, c) : text("\\", byte / 64, byte / 8 % 8, byte % 8);
  }
  return result + '"';
}

std::string array(std::string_view declaration, const std::vector<std::string>& items) {
  constexpr std::size_t kColumns = 110;
  std::string source = text("static const ", declaration, "[] = {");
  std::size_t column = kColumns;
  for (const std::string& item : items) {
    if (column + item.size() + 2 > kColumns) {
      source += "\n ";
      column = 1;
    }
    source.append(" ").append(item).append(",");
    column += item.size() + 2;
  }
  return source + "\n};\n";
}

}  // namespace hl::io::c
