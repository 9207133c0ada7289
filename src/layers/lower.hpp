// Turns layers into a graph. This is the one place that tells a built-in layer from a user's.
#pragma once

#include <span>
#include <string_view>

#include "graph/graph.hpp"

namespace hl {

using Layers = std::vector<AnyLayer>;

/// The width that the first layer with a need has, if there is one before any Module.
[[nodiscard]] std::optional<std::int64_t> input_width_of(const Layers& layers);
[[nodiscard]] std::int64_t fewest_rows_of(const Layers& layers);

graph::Value declare_parameter(graph::Graph& graph, const ParameterSpec& spec);
/// Adds a layer's nodes. `inputs` are its input, of any float type, and then its parameters.
graph::Value lower_layer(graph::Graph& graph, const Layer& layer, graph::Values inputs);

/// The graph of one layer on inputs of that width. It points to the layer.
[[nodiscard]] graph::Graph graph_of(const Layer& layer, std::int64_t width);

/// Adds the nodes of a chain. `inputs` are its input, and then the parameters of all its layers. Throws,
/// naming `owner` and the layers, if their widths do not meet.
graph::Value lower_chain(graph::Graph& graph, std::string_view owner, const Layers& layers,
                         const graph::Values& inputs);

}  // namespace hl
