// The checksum of downloads.
#pragma once

#include <string>
#include <string_view>

namespace hl::io {

/// The SHA-256 digest of FIPS 180-4, as 64 lower-case hexadecimal digits.
[[nodiscard]] std::string sha256(std::string_view message);

}  // namespace hl::io
