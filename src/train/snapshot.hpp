// A trainer's state, on its way to or from a checkpoint.
#pragma once

#include <string_view>

#include "train/training_state.hpp"

namespace hl {

using detail::Snapshot;

struct detail::Snapshot {
  /// Waits for queued steps. The tensors are the trainer's own, not copies. Throws ValueError if `backward`
  /// has left gradients, unless they are about to be `replaced`.
  [[nodiscard]] static Snapshot of(Trainer& trainer, std::string_view operation, bool replaced = false);
  /// For a snapshot of this trainer whose values have been replaced, on any device.
  void restore(Trainer& trainer) const;

  Sequential model;
  Settings settings;  ///< Of these, `restore` takes the rates that were set.
  math::StepState step_state;
  Tensor weights;
  Tensor slots;
  std::vector<std::vector<Tensor>> tensor_states;
  FitProgress progress;
};

}  // namespace hl
