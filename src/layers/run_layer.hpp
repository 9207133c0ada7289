#pragma once

#include "hotloop/layer.hpp"

namespace hl {

/// New scratch for a direct call of the layer, whose output is of that type.
[[nodiscard]] std::vector<Tensor> make_scratch(const Layer& layer, const Tensor& input, DType output);

}  // namespace hl
