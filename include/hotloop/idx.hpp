// The IDX file format, in which MNIST and its relatives are published.
#pragma once

#include <filesystem>

#include "hotloop/tensor.hpp"

namespace hl {

/// Reads a file, gzipped or not whatever its name, into a CPU tensor. Unsigned bytes stay u8, other integers
/// become int32, and floats become fp32. Throws DataError, naming the file, unless it holds exactly what its
/// header says.
[[nodiscard]] Tensor read_idx(const std::filesystem::path& path);

}  // namespace hl
