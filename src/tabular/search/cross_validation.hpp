// Trains the folds of many trials, as few populations.
#pragma once

#include "tabular/search/journal.hpp"
#include "tabular/search/plan.hpp"

namespace hl::io {

/// Adds this rank's share of the trials that `journal` lacks to it, until done or stopped. Returns notes.
[[nodiscard]] std::vector<std::string> cross_validate(const SweepPlan& plan, const SweepRun& run, int ranks,
                                                      Journal& journal);

/// The trial with its scores.
[[nodiscard]] Trial scored(Trial trial, const TrialResult& result);

}  // namespace hl::io
