// All that a sweep settles before it trains.
#pragma once

#include "formats/model/json.hpp"
#include "hotloop/sweep.hpp"
#include "tabular/search/folds.hpp"
#include "tabular/search/space.hpp"

namespace hl::io {

/// Of trials times folds. The model's file keeps their results, within its limit.
inline constexpr std::int64_t kMaxModels = 500'000;

struct SweepPlan {
  Table table;
  /// Fitted on all rows, for the task, the classes and the notes. No trial sees its features.
  Encoder encoder;
  /// What that was fitted with.
  EncoderOptions encoding;
  Folds folds;
  Space space;
  /// With the trials in the order of their numbers, and no scores.
  Sweep sweep;
  /// By flag, all that decides a trial's result.
  Json description;
};

/// Tells whether a sweep is resumed on the same rows.
[[nodiscard]] std::uint32_t fingerprint_of(const Table& table, const Encoder& encoder);

/// Throws ValueError for whatever makes no sense.
[[nodiscard]] SweepPlan plan_sweep(const Table& table, TableSettings fixed, const SweepSettings& settings,
                                   const SweepRun& run);

}  // namespace hl::io
