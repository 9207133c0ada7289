// The section that lists a file's models. Each has its layers and the prefix of its tensors, so that one file
// can hold an ensemble.
#pragma once

#include "formats/model/archive.hpp"

namespace hl::io {

/// The model's layers, as a file lists them.
[[nodiscard]] Json layers_of(const Sequential& model);

/// Makes `models` the archive's members; `extras` are further fields of the first. Throws ValueError for
/// layers that could not be made again.
void put_models(Archive& archive, const std::vector<Sequential>& models, const Json& extras = Json::object());
void put_model(Archive& archive, const Sequential& model);

/// The list, of at least one.
[[nodiscard]] Json members_in(const Archive& archive);
[[nodiscard]] std::vector<Sequential> get_models(const Archive& archive, Device device);
/// That of the first member, or 1 for another program's file.
[[nodiscard]] float input_scale_in(const Archive& archive);

// These throw DataError unless the archive has just one.
[[nodiscard]] Json only_member(const Archive& archive);
[[nodiscard]] Sequential get_model(const Archive& archive, Device device);

}  // namespace hl::io
