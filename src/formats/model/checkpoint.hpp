// The section and the tensors that make a model file a checkpoint.
#pragma once

#include "formats/model/archive.hpp"
#include "hotloop/trainer.hpp"

namespace hl::io {

[[nodiscard]] Json json_of(const Epoch& epoch);
[[nodiscard]] Epoch epoch_in(const Json& entry);

[[nodiscard]] bool is_checkpoint(const Archive& archive);
/// The trainer's model must be the archive's member.
void put_training(Archive& archive, Trainer& trainer);
/// Also fills the trainer's model.
void get_training(const Archive& archive, Trainer& trainer);

}  // namespace hl::io
