// The input stage as the host sees it, and the matching of a graph's first nodes to that form.
#pragma once

#include <functional>
#include <vector>

#include "fused/stage/plan.hpp"
#include "graph/graph.hpp"

namespace hl::fused {

/// This keeps the lists that are compiled into its kernels short.
constexpr std::int64_t kWidestStage = 4096;

struct Stage {
  std::vector<Copy> copies;
  std::vector<Table> tables;      ///< Those that learn come first.
  std::vector<ColumnPair> pairs;  ///< Those of the shortest tables come first.
};

struct StageMatch {
  Stage stage;
  StagePlan plan;
  std::size_t nodes;  ///< How many of the graph's it stands for.
};

struct PlacedParameter {
  i64 offset;
  math::Treatment treatment;
};

/// The longest run of first nodes that a stage can stand for. It is empty if they look nothing up in a table,
/// and neither cut nor join. `find` gives none for a value that is no parameter.
[[nodiscard]] StageMatch match_stage(const graph::Graph& graph,
                                     const std::function<std::optional<PlacedParameter>(graph::Value)>& find);

}  // namespace hl::fused
