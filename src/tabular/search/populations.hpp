// Trains a sweep's networks as populations, several at a time on a GPU.
#pragma once

#include "hotloop/population.hpp"
#include "tabular/search/ensemble.hpp"
#include "tabular/search/plan.hpp"

namespace hl::io {

/// Trials with equal keys can be members of one population. Those of one encoding sort together.
using PopulationKey = std::pair<Encoding, std::string>;
[[nodiscard]] PopulationKey population_of(const TableSettings& settings);

/// Of one network on `rows` rows, in proportion to its time.
[[nodiscard]] double cost_of(const TableSettings& settings, const Encoder& encoder, std::int64_t rows);

/// A network to train.
struct Entrant {
  const TableSettings* settings;
  std::uint64_t seed;
  /// It trains on this fold's rows, or on Folds::whole.
  std::int64_t fold;
  /// Whether what is wanted is its outputs on the rows that the fold holds out, or else the network.
  bool is_scored;
};

struct Trained {
  MemberResult result;
  /// Absent if it diverged or was scored.
  std::optional<EncodedNetwork> network{};
};

/// These are called on the calling thread.
struct Watch {
  std::function<bool()> must_stop;
  std::function<void(std::size_t entrant, Trained trained)> on_end;
  std::function<void(double done)> on_progress{};
};

struct Fitted {
  bool stopped = false;
  double seconds = 0.0;
  Executor executor = Executor::Auto;
  Precision precision = Precision::Auto;
  /// Why some were not on the fused executor, if they might have been.
  std::string note{};
};

/// Begins them in order. Neighbours with one key share a population, which is cut, if memory allows, at
/// multiples of `unit`.
Fitted train_entrants(const std::vector<Entrant>& entrants, std::int64_t unit, FoldData& data,
                      const SweepPlan& plan, const SweepRun& run, const Watch& watch);

}  // namespace hl::io
