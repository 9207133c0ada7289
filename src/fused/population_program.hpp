// The fused kernels of a population, ready to launch on the current stream.
#pragma once

#include <optional>

#include "fused/stage_program.hpp"

namespace hl::fused {

class PopulationProgram {
 public:
  /// The members that a launch serves.
  struct ActiveMembers {
    PopulationArguments population;
    i64 members;
    i64 most_rows;  ///< In any member's batch.
    i64 most_validation_rows;
  };

  /// Compiles, unless a cache has the kernels. The layouts are those of choose_population_layout.
  PopulationProgram(const Model& model, const Layout& training, const std::optional<Layout>& validation,
                    DataFormat format, const Hardware& hardware, Device device);

  /// Queues steps within one epoch.
  void train(ActiveMembers active, i64 first_batch, i64 steps) const;
  void end_epoch(ActiveMembers active) const;

 private:
  struct Pass {
    Layout layout;
    jit::Kernel rows;  ///< The rows phase, or the resident kernel.
  };

  void launch(const jit::Kernel& kernel, i64 blocks, ActiveMembers& active) const;
  [[nodiscard]] i64 pack_blocks() const { return ceil_div(model_.network.matrix_tiles(), kTileWarps); }

  Model model_;
  Launcher launcher_;
  Hardware hardware_;
  StageProgram stage_;
  Pass training_;
  Pass validation_;
  jit::Kernel pack_;
  jit::Kernel weights_;
  jit::Kernel apply_;
  jit::Kernel validate_;
};

}  // namespace hl::fused
