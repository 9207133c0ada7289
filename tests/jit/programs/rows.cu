// What fused/source.cpp writes for the rows schedule.
#include "kernels/fused/types.hpp"

namespace hl::fused {
constexpr bool kHopper{true};
constexpr Network kNetwork{3, {300, 200, 100, 10}, {0, 60288, 80512}, {60032, 80384, 81536}};
using Activations = TypeList<math::ReLU, math::Tanh>;
using Loss = math::CrossEntropy;
using Rule = math::Adam;
using Schedule = math::Cosine;
using Input = float;
using Target = math::i32;
constexpr bool kAlignedInputs{true};
constexpr RowsPlan kRows{kNetwork, true, true, 2, 4, 2, 3, false};
constexpr WeightsPlan kWeights{2, 2, 4};
}  // namespace hl::fused

#include "kernels/fused/rows_kernel.cuh"
#include "kernels/fused/weights_kernel.cuh"
