// Every string in a table is valid UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace hl::io {

[[nodiscard]] bool is_utf8(std::string_view bytes);
[[nodiscard]] std::string from_windows_1252(std::string_view bytes);
/// The bytes themselves if they are UTF-8, which other text hardly ever is; otherwise read as Windows-1252.
/// A statistical detector does worse: uchardet and ICU both misread UTF-8 that has a single accent.
[[nodiscard]] std::string to_utf8(std::string_view bytes);
/// A surrogate, or a number past Unicode's last, gives the replacement character.
void append_utf8(std::string& out, char32_t code);

/// Unicode's normal forms C and D. Bytes that are not UTF-8 stay as they are.
[[nodiscard]] std::string composed(std::string_view text);
[[nodiscard]] std::string decomposed(std::string_view text);

}  // namespace hl::io
