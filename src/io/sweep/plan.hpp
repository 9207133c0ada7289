// All that a sweep settles before it trains.
#pragma once

#include "hotloop/sweep.hpp"
#include "io/model/json.hpp"
#include "io/sweep/folds.hpp"

namespace hl::io {

struct SweepPlan {
  Table table;
  /// Fitted on all rows, for the task, the classes and the notes. No trial sees its features.
  Encoder encoder;
  Folds folds;
  /// With the trials in the order of their numbers, and no scores.
  Sweep sweep;
  /// By flag, all that decides a trial's result.
  Json description;
};

/// Throws ValueError for whatever makes no sense.
[[nodiscard]] SweepPlan plan_sweep(const Table& table, const TableSettings& fixed,
                                   const SweepSettings& settings, const SweepRun& run);

}  // namespace hl::io
