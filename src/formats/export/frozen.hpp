// A model's graph in evaluation mode, with its parameters on the host, which is all that an exporter needs.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "graph/graph.hpp"
#include "hotloop/sequential.hpp"

namespace hl::io {

/// Every value counts as fp32. Activate, Add and BatchNormalize have become Elementwise nodes, and ColumnSums
/// a Reduce. Constant, Training, Random, Convert and Dropout are gone, as is what the output does not need.
struct FrozenModel {
  graph::Graph graph;
  std::map<graph::Value, std::vector<float>> parameters{};
  std::map<graph::Value, float> constants{};  ///< The values that are one number throughout.

  [[nodiscard]] const Shape& shape(graph::Value value) const { return graph.types[value].shape; }
};

/// The model must outlive the result. With `scales`, the graph begins by applying the input scale. Throws
/// ValueError for a weight that is not finite, for random numbers, and for the way back through a window.
[[nodiscard]] FrozenModel freeze(const Sequential& model, bool scales);

/// Throws ValueError, naming the node's layer, which is the subject of `reason`.
[[noreturn]] void refuse_to_export(const graph::Node& node,
                                   std::string_view reason = "runs code that is not built in");

}  // namespace hl::io
