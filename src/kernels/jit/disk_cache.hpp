// Keeps compiled kernels between runs.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace hl::jit {

/// The value stored in `directory` under `key`; or else what `make` gives, which is then stored. An entry
/// that is damaged, or a directory that is empty or cannot be written, costs only that call.
[[nodiscard]] std::string cached(const std::filesystem::path& directory, const std::string& key,
                                 const std::function<std::string()>& make);

}  // namespace hl::jit
