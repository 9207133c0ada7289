// Trials as members of populations.
#pragma once

#include <future>

#include "hotloop/population.hpp"
#include "tabular/search/plan.hpp"

namespace hl::io {

/// Trials with equal keys are encoded alike.
using Encoding = std::pair<int, int>;
[[nodiscard]] Encoding encoding_of(const TableSettings& settings);

/// Trials with equal keys can be members of one population. Those of one encoding sort together.
using PopulationKey = std::pair<Encoding, std::string>;
[[nodiscard]] PopulationKey population_of(const TableSettings& settings);

/// With no rows named.
[[nodiscard]] Member member_for(const TableSettings& settings, std::uint64_t seed);

/// `settings` are those of any of the members.
[[nodiscard]] Population population_for(const TableSettings& settings, const std::vector<Member>& members,
                                        const Dataset& data, const SweepPlan& plan, const SweepRun& run);

/// Compiles the kernels of such a population on another thread, so that the GPU need not wait for them.
[[nodiscard]] std::future<void> compile_ahead(const TableSettings& settings, const Dataset& data,
                                              const SweepPlan& plan, const SweepRun& run);

}  // namespace hl::io
