// Makes a sweep's model from its best trials.
#pragma once

#include "hotloop/sweep.hpp"

namespace hl::io {

/// Trains `members` of the leaderboard anew on all rows, and sets `chosen` and `training`, or else `stopped`.
/// They share an encoder, so only trials that are encoded like the best one take part.
void refit_best(Sweep& sweep, std::int64_t members, const Table& table, const SweepRun& run);

}  // namespace hl::io
