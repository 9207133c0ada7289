// Reads the header of a safetensors file.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <streambuf>
#include <string>

#include "formats/model/json.hpp"

namespace hl::io {

inline constexpr const char* kMetadata = "__metadata__";

/// Gives the metadata whose keys begin with `prefix`, and calls `on_tensor` with each tensor's name and
/// entry, and with whether any such metadata has come. It reads `bytes` from `source` as a stream, and throws
/// ValueError at the first that is out of place.
[[nodiscard]] std::map<std::string, std::string> read_safetensors_header(
    std::streambuf& source, std::int64_t bytes, std::string_view prefix,
    const std::function<void(const std::string&, const Json&, bool)>& on_tensor);

}  // namespace hl::io
