// Makes a sweep's model from its best trials.
#pragma once

#include "tabular/search/plan.hpp"

namespace hl::io {

/// Trains `members` of the leaderboard anew on all rows, and sets `chosen` and `training`, or else `stopped`.
void refit_best(Sweep& sweep, std::int64_t members, const SweepPlan& plan, const SweepRun& run);

}  // namespace hl::io
