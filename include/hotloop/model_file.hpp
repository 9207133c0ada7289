// Models in safetensors files, with PyTorch's names and layout. docs/files.md describes the format.
#pragma once

#include <filesystem>

#include "hotloop/sequential.hpp"
#include "hotloop/trainer.hpp"

namespace hl {

/// The newest version that can be read. A file is written in the oldest that holds all it has to say.
inline constexpr int kFormatVersion = 2;

/// Writes the layers, the parameters and the input scale. The file is replaced whole or not at all, and is on
/// the disk when this returns. Throws ValueError, before writing, for a layer that `load_model` could not
/// make again.
void save_model(const Sequential& model, const std::filesystem::path& path);

/// Throws DataError for a file that is damaged, is from a newer version, or has a layer that is not
/// registered.
[[nodiscard]] Sequential load_model(const std::filesystem::path& path, Device device = Device::automatic());

/// Fills a model from a file with the same names and shapes, such as the state dict of an nn.Sequential. If
/// it throws DataError, the model is unchanged.
void load_parameters(const Sequential& model, const std::filesystem::path& path);

/// Writes what `save_model` does, and all else that the trainer has come to. It cannot be called from a
/// callback of `fit`: set FitOptions::stop, save, and call `fit` again for the epochs that are left.
void save_checkpoint(Trainer& trainer, const std::filesystem::path& path);

/// Puts the trainer, on any device and executor, where the saved one was. The loss and the optimizer's
/// numbers are the trainer's own. Throws DataError, and changes nothing, if the layers, the kind of optimizer
/// or schedule, or another option that the saved state depends on is different.
void load_checkpoint(Trainer& trainer, const std::filesystem::path& path);

}  // namespace hl
