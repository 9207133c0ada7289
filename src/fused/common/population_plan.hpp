// What the host and the fused kernels agree on when many models train side by side. Every launch has a row of
// blocks for each member: blockIdx.y names its MemberArguments.
#pragma once

#include "fused/common/plan.hpp"

namespace hl::fused {

/// How a member is doing. The host reads it before StepState::kEpochsKept more epochs have ended.
struct MemberStatus {
  enum Outcome : i32 { Unfinished, Finished, StoppedEarly, Diverged };

  math::StepState state;
  Outcome outcome;
  i32 alarm;       ///< For StepState::alarm to point to.
  i64 epochs;      ///< Those that have been judged.
  i64 best_epoch;  ///< Counted from 1; 0 for none.
  float best_loss;
  float validation_losses[math::StepState::kEpochsKept];
  float accuracies[math::StepState::kEpochsKept];
};

/// All that the kernels know of one member.
struct MemberArguments {
  Arguments training;
  /// Its `weights` are those that count: the moving average if there is one. It may have no rows.
  Arguments validation;
  i32 has_ended;
  MemberStatus* status;
  float* best_weights;
};

/// The first parameter of every kernel, in place of Arguments. Members go through each epoch together, and
/// those with fewer batches sit out the rest.
struct PopulationArguments {
  MemberArguments* members;
  i64 epochs;
  i64 patience;
  bool validates;
  i64 first_batch;  ///< Of the epoch, at which the run of steps under way began.
  int steps;        ///< In that run.
  int step;
};

/// The resident schedule: a block keeps one member's weights and a whole batch in shared memory. Its warps
/// work in groups of four, whose products are a band of 64 rows high.
struct ResidentPlan {
  static constexpr int kGroups = 4;
  static constexpr int kWarps = kGroups * kGroupWarps;
  static constexpr int kBandRows = kGroupWarps * kTile;
  static constexpr int kMostSteps = 256;  ///< In one launch.

  Network network;
  int bands;

  [[nodiscard]] HL_FUNCTION constexpr int rows() const { return bands * kBandRows; }

  // A layer's gradient is cut into patches, one band high, which the groups take in turns.

  [[nodiscard]] HL_FUNCTION constexpr int patches(int layer, int width) const {
    return ceil_div(network.tiles(layer + 1), kGroupWarps) * ceil_div(network.tiles(layer), width);
  }
  [[nodiscard]] HL_FUNCTION constexpr int turns(int layer, int width) const {
    return ceil_div(patches(layer, width), kGroups);
  }
  /// In tiles. Narrow patches keep more groups busy, but each turn has a cost of its own.
  [[nodiscard]] HL_FUNCTION constexpr int patch_width(int layer) const {
    int best = kStretchTiles;
    for (int width = best / 2; width > 0; width /= 2) {
      if (turns(layer, width) * (width + 1) < turns(layer, best) * (best + 1)) best = width;
    }
    return best;
  }

  // Where things lie in a block's shared memory, in bytes.

  /// The batch's values at a level, which the backward pass replaces by their delta.
  [[nodiscard]] HL_FUNCTION constexpr int values_at(int level) const {
    return network.saved_input(level) * bands * kGroupWarps * kTileBytes;
  }
  [[nodiscard]] HL_FUNCTION constexpr int weights_at(int layer) const {
    return values_at(network.layers + 1) + network.tiles_below(layer) * kTileBytes;
  }
  [[nodiscard]] HL_FUNCTION constexpr int biases_at(int layer) const {
    return weights_at(network.layers) + (network.saved_input(layer + 1) - network.tiles(0)) * kTile * 4;
  }
  [[nodiscard]] HL_FUNCTION constexpr int source_rows_at() const { return biases_at(network.layers); }
  [[nodiscard]] HL_FUNCTION constexpr int rates_at() const { return source_rows_at() + 8 * rows(); }
  [[nodiscard]] HL_FUNCTION constexpr int reports_at() const {
    return rates_at() + kMostSteps * static_cast<int>(sizeof(math::Rates));
  }
  [[nodiscard]] HL_FUNCTION constexpr int shared_bytes() const { return reports_at() + 8 * kWarps; }
};

constexpr int kValidationWarps = 16;

}  // namespace hl::fused
