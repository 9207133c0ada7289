// Decides whether the fused kernels can serve a trainer, and whether they should.
#pragma once

#include <string>

#include "fused/model.hpp"
#include "train/settings.hpp"

namespace hl {

struct FusedVerdict {
  fused::Model model{};
  std::string obstacle{};        ///< Why they cannot serve; empty if they can.
  std::string drawback{};        ///< Why `graph` is likely to be faster; empty if it is not.
  bool cublas_predicts = false;  ///< The network is so wide that only its training gains.
};

// For both, the device must be a GPU.

/// What keeps fused kernels of that precision from any model; empty if nothing does.
[[nodiscard]] std::string obstacle_to_fusing(const Settings& settings, Precision needed);
[[nodiscard]] FusedVerdict judge_fused(const ModelStorage& model, const Settings& settings,
                                       bool in_population = false);

}  // namespace hl
