// What a file may ask of the reader. docs/tables.md states these.
#pragma once

#include <cstdint>
#include <filesystem>

#include "hotloop/error.hpp"

namespace hl::io {

constexpr std::size_t kMaxLineBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxColumns = std::size_t{1} << 18;
/// Of an NPY header, and of a zip file's directory.
constexpr std::size_t kMaxHeaderBytes = std::size_t{1} << 20;

/// A fault that no other guess at the separator would mend.
class LimitError : public DataError {
 public:
  explicit LimitError(const DataError& error) : DataError(error) {}
};

/// Throws if `bytes` are more than this file may inflate to.
void check_inflated_size(const std::filesystem::path& path, std::uint64_t bytes);
/// The same for a gzipped file's true size, at the cost of a pass that keeps nothing.
void check_inflated_size(const std::filesystem::path& path);

}  // namespace hl::io
