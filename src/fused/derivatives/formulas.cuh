// The functions that the program prints for its objective (equation_program.cpp), and what those may call.
// Each works on one point.
#pragma once

#include "fused/common/hardware.cuh"
#include "math/steps.hpp"

namespace hl::fused::derivatives {

/// From a row of the data set to the first layer's `inputs`, [channel][input].
HL_DEVICE void network_inputs(const float* row, const float* scalars, float* inputs);

/// From the network's `results`, [channel][output], to the row's loss. `found` receives the loss's gradient
/// by each result, then that by each scalar, and then the loss.
HL_DEVICE void residual(const float* row, const float* scalars, const float* results, float* found);

/// That of a hidden level, on all channels of one feature. It has three functions:
///   keep(z)                   turns what the layer gave into what the other two need;
///   forward(kept, y)          gives the next layer's input;
///   backward(kept, gradient)  turns the gradient of y into that of z.
template <int kLevel>
struct Activation;

/// As math::evaluate, but by the hardware's own functions where their errors are far below those of tf32. Its
/// tanh is not one of them.
HL_DEVICE float approximate(math::Step step, float a, float b, float c) {
  if (step == math::Step::Sine) return __sinf(a);
  if (step == math::Step::Cosine) return __cosf(a);
  if (step == math::Step::Exponential) return __expf(a);
  if (step == math::Step::Divide) return __fdividef(a, b);
  return math::evaluate(step, a, b, c);
}

}  // namespace hl::fused::derivatives
