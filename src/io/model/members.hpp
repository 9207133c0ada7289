// The section that lists a file's models. Each has its layers and the prefix of its tensors, so that one file
// can hold an ensemble.
#pragma once

#include "io/model/archive.hpp"

namespace hl::io {

/// The model's layers, as a file lists them.
[[nodiscard]] Json layers_of(const Sequential& model);

/// Makes `model` the archive's only member; `extras` are further fields of it. Throws ValueError for layers
/// that could not be made again.
void put_model(Archive& archive, const Sequential& model, Json extras = Json::object());

/// Throws DataError unless the archive has just one.
[[nodiscard]] Json only_member(const Archive& archive);
[[nodiscard]] Sequential get_model(const Archive& archive, Device device);

}  // namespace hl::io
