// What fused/source.cpp writes for a population on the resident schedule.
#include "fused/common/types.hpp"

namespace hl::fused {
constexpr bool kHopper{true};
constexpr Network kNetwork{
    3,
    {30, 100, 72, 3},
    {0, 3200, 10624},
    {3072, 10496, 10880},
    {},
    {},
    0,
    {},
    3,
    {{Op::Activation, 1, 0, 0, 0}, {Op::Dropout, 1, 0, 0, 0}, {Op::Activation, 2, 4, 1, 0}},
    0,
    0};
using Functions = TypeList<math::ReLU, SeededDropout, math::SiLU>;
using Launch = PopulationArguments;
constexpr bool kHasRowWeights{true};
constexpr bool kWeighsRows{true};
constexpr bool kKeepsGradients{false};
constexpr bool kAverages{true};
using Loss = math::CrossEntropy;
using Rule = math::Adam;
using Schedule = math::Cosine;
using Input = float;
using Target = math::i32;
constexpr bool kAlignedInputs{false};
constexpr bool kExpandsInputs{false};
constexpr bool kPacksForGroups{false};
constexpr ResidentPlan kResident{kNetwork, 2};
}  // namespace hl::fused

#include "fused/common/validation_kernel.cuh"
#include "fused/resident/resident_kernel.cuh"
