// Trains the folds of many trials, as few populations.
#pragma once

#include "tabular/search/journal.hpp"
#include "tabular/search/populations.hpp"

namespace hl::io {

/// Those of `trials` that a rank takes, in the order in which they run best. Each rank gets an unbroken
/// stretch of equal cost, which keeps its populations large and few.
[[nodiscard]] std::vector<const Trial*> share_of(std::vector<const Trial*> trials, const SweepPlan& plan,
                                                 int rank, int ranks);

struct TrialWatch {
  std::function<bool()> must_stop;
  std::function<void(const Trial&, TrialResult)> on_trial;
  std::function<void(double done)> on_progress{};
};

Fitted cross_validate(const std::vector<const Trial*>& trials, FoldData& data, const SweepPlan& plan,
                      const SweepRun& run, const TrialWatch& watch);

/// The trial with its scores.
[[nodiscard]] Trial scored(Trial trial, const TrialResult& result);

}  // namespace hl::io
