// The form of what fused/equation_program.cpp writes, for the square of the slope of a network without
// activations.
#include "fused/derivatives/plan.hpp"

namespace hl::fused {
constexpr bool kHopper = true;
}

#include "fused/derivatives/formulas.cuh"

namespace hl::fused::derivatives {
constexpr Plan kPlan{{4,
                      {1, 32, 21, 48, 1},
                      {0, 256, 1152, 2304},
                      {128, 1024, 2176, -1},
                      false,
                      2,
                      1U,
                      1,
                      {1},
                      1,
                      {2432},
                      2560},
                     8,
                     4,
                     true};

HL_DEVICE void network_inputs(const float* row, const float* /*scalars*/, float* inputs) {
  inputs[0] = row[0];
  inputs[1] = 1.0F;
}

HL_DEVICE void residual(const float* /*row*/, const float* /*scalars*/, const float* results, float* found) {
  found[0] = found[2] = 0.0F;
  found[1] = 2.0F * results[1];
  found[3] = results[1] * results[1];
}

template <int kLevel>
struct Activation {
  HL_DEVICE static void keep(float* /*z*/) {}
  HL_DEVICE static void forward(const float* kept, float* y) {
    for (int i = 0; i < 2; ++i) y[i] = kept[i];
  }
  HL_DEVICE static void backward(const float* /*kept*/, float* /*gradient*/) {}
};
}  // namespace hl::fused::derivatives

#include "fused/derivatives/pass_kernel.cuh"
