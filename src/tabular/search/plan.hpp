// All that a sweep settles before it trains.
#pragma once

#include "formats/model/json.hpp"
#include "hotloop/sweep.hpp"
#include "tabular/search/held_out.hpp"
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
  /// What holds for every trial.
  TableSettings fixed;
  Folds folds;
  HeldOut held_out;
  /// The spaces that the trials are drawn from, one after another. Only `auto` has several.
  std::vector<Space> rounds{};
  /// Counts of trials. Those up to the first always run, and those up to a later one if training longer pays.
  std::vector<std::int64_t> stages{};
  /// Whether the model is weighed by the trials' outputs, or else has the best of the leaderboard.
  bool weighs = false;
  /// The most that the model has.
  std::int64_t members = 1;
  /// With the trials in the order of their numbers, and no scores.
  Sweep sweep{};
  /// By flag, all that decides a trial's result.
  Json description{};
};

/// Tells whether a sweep is resumed on the same rows.
[[nodiscard]] std::uint32_t fingerprint_of(const Table& table, const Encoder& encoder);

/// Throws ValueError for whatever makes no sense.
[[nodiscard]] SweepPlan plan_sweep(const Table& table, TableSettings fixed, const SweepSettings& settings,
                                   const SweepRun& run);
[[nodiscard]] SweepPlan plan_auto(const Table& table, TableSettings fixed, const AutoSettings& settings,
                                  const SweepRun& run);

}  // namespace hl::io
