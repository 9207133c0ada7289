// The fuzzer's part for model files and checkpoints.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace hl::test {

/// A checkpoint with every built-in layer, a table model's, and an ensemble.
[[nodiscard]] std::vector<std::string> model_files();

/// Passes one section through `mutate` and renews the checksum, so that the checks behind that are reached.
void mutate_section(const std::filesystem::path& path, std::size_t which,
                    const std::function<std::string(std::string)>& mutate);

/// Loads the file in every way that it allows.
void use_model_file(const std::filesystem::path& path);

}  // namespace hl::test
