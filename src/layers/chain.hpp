// Layers run one after another with no planning: inside a Residual, and for a Trainer's occasional passes. A
// context for the chain lists each layer's parameters and scratch in turn.
#pragma once

#include <string_view>

#include "hotloop/layer.hpp"

namespace hl::chain {

using Layers = std::vector<AnyLayer>;

/// The width that the first layer with a need has, if there is one.
[[nodiscard]] std::optional<std::int64_t> input_width(const Layers& layers);
/// Of each layer's input, then of the last one's output. Throws, naming `owner` and the layers, if they do
/// not meet.
[[nodiscard]] std::vector<std::int64_t> widths(std::string_view owner, const Layers& layers,
                                               std::int64_t input_width);
[[nodiscard]] std::int64_t fewest_rows(const Layers& layers);
[[nodiscard]] std::vector<ScratchSpec> scratch(const Layers& layers, std::int64_t input_width);

/// Returns the last layer's output, which is part of the scratch.
Tensor forward(const Layers& layers, const LayerContext& context, const Tensor& input);
void backward(const Layers& layers, const LayerContext& context, const Tensor& input,
              const Tensor& output_gradient, const Tensor& input_gradient);

}  // namespace hl::chain
