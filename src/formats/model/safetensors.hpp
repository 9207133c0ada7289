// The container: named tensors and a map of strings. docs/files.md describes it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "hotloop/tensor.hpp"

namespace hl::io {

struct StoredTensor {
  std::string dtype;  ///< As safetensors spells it: "F32".
  Shape shape;
  std::string bytes;

  [[nodiscard]] static StoredTensor of(const Tensor& values);
  [[nodiscard]] bool holds_floats() const;
  /// fp32 on the CPU. It needs `holds_floats`.
  [[nodiscard]] Tensor values() const;
};

struct Safetensors {
  std::map<std::string, std::string> metadata;
  std::map<std::string, StoredTensor> tensors;
};

/// Checks the layout alone, and keeps the metadata whose keys begin with `prefix`. Throws DataError.
[[nodiscard]] Safetensors read_safetensors(const std::filesystem::path& path, std::string_view prefix);
void write_safetensors(const Safetensors& contents, const std::filesystem::path& path);

}  // namespace hl::io
