// Writes a C header.
#pragma once

#include <filesystem>
#include <string>

namespace hl::io::c {

/// Wraps `body` in an include guard, and puts `prefix` in place of each '@'.
void write_header(const std::string& body, const std::filesystem::path& path, const std::string& prefix);

}  // namespace hl::io::c
