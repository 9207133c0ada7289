// What fused/source.cpp writes for a model, in the three samples of the stream schedule.
#pragma once

#include "fused/common/types.hpp"

namespace hl::fused {
constexpr Network kNetwork{3,
                           {32, 48, 32, 3},
                           {0, 1664, 3328},
                           {1536, 3200, 3456},
                           {},
                           {},
                           0,
                           {},
                           2,
                           {{Op::Activation, 1, 0, 0, 0}, {Op::Activation, 2, 0, 1, 0}},
                           2,
                           3584,
                           {},
                           2};
using Functions = TypeList<math::ReLU, math::SiLU>;
using Launch = Arguments;
constexpr bool kHasRowWeights{true};
constexpr bool kWeighsRows{true};
constexpr bool kKeepsGradients{true};
constexpr bool kAverages{true};
using Loss = math::MSE;
using Rule = math::Adam;
using Schedule = math::Cosine;
using Input = float;
using Target = float;
constexpr bool kAlignedInputs{true};
constexpr bool kExpandsInputs{false};
}  // namespace hl::fused
