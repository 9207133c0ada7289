// Elementwise steps as ONNX nodes.
#pragma once

#include "formats/export/onnx_graph.hpp"
#include "math/steps.hpp"

namespace hl::io::onnx {

[[nodiscard]] constexpr bool compares(math::Step step) {
  return step == math::Step::Less || step == math::Step::LessOrEqual || step == math::Step::Equal;
}

/// A comparison gives booleans, and Where takes those as its first operand. All else is floats.
[[nodiscard]] Value add_step(Graph& graph, math::Step step, const std::vector<Value>& operands);

}  // namespace hl::io::onnx
