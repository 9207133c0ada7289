// Turns strided, broadcast operands into few axes.
#pragma once

#include <array>
#include <vector>

#include "hotloop/tensor.hpp"

namespace hl::ops {

template <std::size_t kOperands>
struct Axis {
  std::int64_t extent;
  std::array<std::int64_t, kOperands> strides;
};

/// 0 where the operand is broadcast along the axis, which counts from the innermost.
inline std::int64_t stride_of(const Tensor* tensor, int axis) {
  if (tensor == nullptr || axis >= tensor->rank()) return 0;
  const auto at = static_cast<std::size_t>(tensor->rank() - 1 - axis);
  return tensor->shape()[at] == 1 ? 0 : tensor->strides()[at];
}

/// Those of the first tensor, innermost first, without axes of extent 1, and with neighbours merged where all
/// operands allow it. The others may be null.
template <std::size_t kOperands>
std::vector<Axis<kOperands>> merged_axes(const std::array<const Tensor*, kOperands>& tensors) {
  std::vector<Axis<kOperands>> axes;
  for (int index = 0; index < tensors[0]->rank(); ++index) {
    Axis<kOperands> axis{tensors[0]->size(-1 - index), {}};
    if (axis.extent == 1) continue;
    bool continues = !axes.empty();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      axis.strides[i] = stride_of(tensors[i], index);
      continues = continues && axis.strides[i] == axes.back().strides[i] * axes.back().extent;
    }
    if (continues) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, {1}});
  return axes;
}

}  // namespace hl::ops
