// The environment and the file system, as far as the whole library needs them.
#pragma once

#include <filesystem>
#include <string>

#include "hotloop/atomic_file.hpp"

namespace hl {

/// The variable's value; empty if it is not set.
[[nodiscard]] std::string environment(const char* name);

/// Where downloads and compiled kernels are kept. Empty if the user has no home.
[[nodiscard]] std::filesystem::path cache_root();

}  // namespace hl
