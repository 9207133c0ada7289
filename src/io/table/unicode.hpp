// Every string in a table is valid UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace hl::io {

[[nodiscard]] bool is_utf8(std::string_view bytes);
/// The bytes themselves if they are UTF-8, which other text hardly ever is; otherwise read as Windows-1252.
[[nodiscard]] std::string to_utf8(std::string_view bytes);
/// A surrogate, or a number past Unicode's last, gives the replacement character.
void append_utf8(std::string& out, char32_t code);

}  // namespace hl::io
