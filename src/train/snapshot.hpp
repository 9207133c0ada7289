// A trainer's state, on its way to or from a checkpoint.
#pragma once

#include <string_view>

#include "train/training_state.hpp"

namespace hl {

using detail::Snapshot;

struct detail::Snapshot {
  /// Waits for queued steps. The tensors are the trainer's own, not copies.
  [[nodiscard]] static Snapshot of(Trainer& trainer, std::string_view operation);
  /// For a snapshot of this trainer whose values have been replaced, on any device.
  void restore(Trainer& trainer) const;

  Sequential model;
  Settings settings;
  math::StepState step_state;
  Tensor weights;
  Tensor slots;
  FitProgress progress;
};

}  // namespace hl
