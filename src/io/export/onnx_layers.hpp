// Layers as ONNX nodes.
#pragma once

#include "io/export/frozen.hpp"
#include "io/export/onnx_graph.hpp"

namespace hl::io::onnx {

[[nodiscard]] Value add_layers(Graph& graph, const std::vector<FrozenLayer>& layers, Value x);

}  // namespace hl::io::onnx
