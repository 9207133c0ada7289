// The three products of a Linear layer, unchecked, for executors that schedule them apart.
#pragma once

#include "hotloop/layer.hpp"
#include "kernels/ops.hpp"

namespace hl::linear {

/// The bias, if the context has one, is of the output's type.
inline void forward(const LayerContext& context, const Tensor& input, const Tensor& output, bool relu) {
  const Tensor bias = context.parameters.size() > 1 ? context.parameters[1] : Tensor();
  ops::matmul(input, context.parameters[0].transpose(), output, {context.precision, bias, relu});
}

inline void input_gradient(const LayerContext& context, const Tensor& output_gradient, const Tensor& result) {
  ops::matmul(output_gradient, context.parameters[0], result, {context.precision});
}

inline void weight_gradient(const LayerContext& context, const Tensor& input, const Tensor& output_gradient,
                            const Tensor& result) {
  ops::matmul(output_gradient.transpose(), input, result, {context.precision});
}

inline void bias_gradient(const LayerContext& context, const Tensor& output_gradient) {
  if (context.gradients.size() > 1) ops::reduce(Reduction::Sum, output_gradient, 0, context.gradients[1]);
}

}  // namespace hl::linear
