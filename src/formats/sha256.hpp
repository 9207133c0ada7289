// The checksum of downloads.
#pragma once

#include <string>
#include <string_view>

namespace hl::io {

/// The SHA-256 digest, as 64 lower-case hexadecimal digits. Throws DataError if Nettle is not installed.
[[nodiscard]] std::string sha256(std::string_view message);

}  // namespace hl::io
