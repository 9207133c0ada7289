// A model's graph as ONNX nodes.
#pragma once

#include "formats/export/frozen.hpp"
#include "formats/export/onnx_graph.hpp"

namespace hl::io::onnx {

[[nodiscard]] Value add_layers(Graph& graph, const FrozenModel& model, const Value& x);

}  // namespace hl::io::onnx
