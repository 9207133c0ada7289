// Reading a folder of four IDX files in MNIST's layout.
#pragma once

#include <filesystem>

#include "hotloop/mnist.hpp"

namespace hl::io {

/// Throws DataError, naming the folder or the file at fault. `source` is passed on to the result.
[[nodiscard]] Mnist read_mnist_folder(const std::filesystem::path& folder, MnistSource source);

}  // namespace hl::io
