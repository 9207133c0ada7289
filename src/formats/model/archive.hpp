// What hotloop puts into a safetensors file: a version, a checksum, and sections of JSON beside the tensors.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "formats/model/json.hpp"
#include "formats/model/safetensors.hpp"
#include "hotloop/model_file.hpp"

namespace hl::io {

/// Begins the names of the tensors that a checkpoint adds.
inline constexpr std::string_view kTrainingPrefix = "training.";

class Archive {
 public:
  Archive() = default;
  /// Any safetensors file. One of ours must pass its checksum and not be newer. Throws DataError.
  explicit Archive(std::filesystem::path path);

  void save(const std::filesystem::path& path);
  /// Keeps the releases that read only earlier versions from misreading what is saved.
  void require_version(int version) { version_ = std::max(version_, version); }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  [[nodiscard]] bool has(const std::string& section) const;
  [[nodiscard]] Json get(const std::string& section) const;
  void put(const std::string& section, const Json& value);

  /// `values` is fp32, on any device.
  void put_tensor(const std::string& name, const Tensor& values);
  /// On the CPU. Throws DataError unless the file has floats of that name and shape.
  [[nodiscard]] Tensor get_tensor(const std::string& name, const Shape& shape) const;

  // `flat` is any buffer in the model's layout. Its parts are named by `prefix` and the parameters' names.

  void put_flat(std::string_view prefix, const Sequential& model, const Tensor& flat);
  /// On the CPU. Throws DataError, before allocating, unless the file has each part in its shape.
  [[nodiscard]] Tensor get_flat(std::string_view prefix, const Sequential& model) const;
  /// The model's parameters, as get_flat gives them, if the file has no others under that prefix.
  [[nodiscard]] Tensor get_parameters(const Sequential& model, std::string_view prefix = "") const;

 private:
  [[nodiscard]] const StoredTensor& stored(const std::string& name, const Shape& shape) const;

  std::filesystem::path path_;
  Safetensors contents_;
  int version_ = 1;
};

}  // namespace hl::io
