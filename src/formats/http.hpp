// Fetching a URL.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace hl::io {

/// The body at `url`. Throws DataError if it exceeds `max_bytes`, if connecting takes longer than `timeout`,
/// if the transfer stalls for as long, or if libcurl is not installed.
[[nodiscard]] std::string http_get(const std::string& url, std::size_t max_bytes,
                                   std::chrono::seconds timeout);

}  // namespace hl::io
