// A model's graph with its parameters on the host, which is all that an exporter needs.
#pragma once

#include <map>
#include <vector>

#include "graph/graph.hpp"
#include "hotloop/sequential.hpp"

namespace hl::io {

struct FrozenValues {
  Shape shape;
  std::vector<float> values;
};

/// A factor and a shift for each column.
struct Affine {
  FrozenValues factor;
  FrozenValues shift;
};

struct FrozenModel {
  const graph::Graph& graph;
  std::map<graph::Value, FrozenValues> parameters;
  float input_scale;

  /// What a BatchNormalize comes to in evaluation mode.
  [[nodiscard]] Affine folded(const graph::Node& node) const;
};

/// The model must outlive the result. Throws ValueError for a value that is not finite. Without `scales`, the
/// input scale is 1.
[[nodiscard]] FrozenModel freeze(const Sequential& model, bool scales);

/// Throws ValueError, naming the node's layer.
[[noreturn]] void refuse_to_export(const graph::Node& node);

}  // namespace hl::io
