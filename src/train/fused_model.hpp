// Decides whether the fused kernels can serve a trainer, and whether they should.
#pragma once

#include <string>

#include "kernels/fused/source.hpp"
#include "train/training_state.hpp"

namespace hl {

struct FusedVerdict {
  fused::Model model{};
  std::string obstacle{};  ///< Why they cannot serve; empty if they can.
  std::string drawback{};  ///< Why `graph` is likely to be faster; empty if it is not.
};

/// The trainer must be on a GPU.
[[nodiscard]] FusedVerdict judge_fused(const TrainingState& state);

}  // namespace hl
