// Compares the members of a population with the same models trained alone.
#pragma once

#include "hotloop/population.hpp"
#include "problem.hpp"

namespace hl::test {

/// Rows [begin, end), on the CPU.
[[nodiscard]] Tensor row_range(std::int32_t begin, std::int32_t end);
/// The problem, from the parameters that a seed gives.
[[nodiscard]] Problem seeded(Problem problem, std::uint64_t seed);

/// Trains the members, which must have seeds, and expects each to match a Trainer with its settings on a copy
/// of its rows: in its losses, its metrics and the change of its parameters.
void expect_members_match_trainers(const Problem& problem, const Optimizer& optimizer,
                                   const std::vector<Member>& members, const TrainerOptions& options,
                                   std::int64_t epochs);

/// Expects the same bits in the results and the models.
void expect_same_member(const Population& first, std::int64_t in_first, const Population& second,
                        std::int64_t in_second);

}  // namespace hl::test
