// Makes a sweep's model from its best trials.
#pragma once

#include "tabular/search/populations.hpp"
#include "tabular/search/selection.hpp"

namespace hl::io {

/// A member of the model.
struct Pick {
  std::int64_t trial;
  double weight;
};

/// From the top of the leaderboard, with equal weights. Empty if every trial diverged.
[[nodiscard]] std::vector<Pick> best_of_leaderboard(Sweep& sweep, std::int64_t members);
/// A trial with a large share gets several members, which differ by their seeds. The largest shares come
/// first.
[[nodiscard]] std::vector<Pick> members_for(const Shares& shares, std::int64_t members);

/// Trains those anew on all rows, and sets `chosen`, `training` and `fold_training`, or else `stopped`. Once
/// `is_late`, it makes do with the members that have ended, if there are any.
void refit(Sweep& sweep, const std::vector<Pick>& picks, FoldData& data, const SweepPlan& plan,
           const SweepRun& run, const std::function<bool()>& is_late);

}  // namespace hl::io
