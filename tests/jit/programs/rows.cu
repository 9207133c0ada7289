// What fused/source.cpp writes for the rows schedule.
#include "fused/common/types.hpp"

namespace hl::fused {
constexpr bool kHopper{true};
constexpr Network kNetwork{3,
                           {300, 200, 200, 10},
                           {0, 60800, 101120},
                           {60032, 100864, 103168, 60288, 60544},
                           {},
                           {},
                           2,
                           {1, 1},
                           5,
                           {{Op::RowFunction, 1, 0, 2, 3},
                            {Op::Fork, 1, 2, 0, 0},
                            {Op::Activation, 2, 2, 1, 0},
                            {Op::Dropout, 2, 2, 0, 0},
                            {Op::Join, 2, 6, 0, 1}},
                           0,
                           0};
using Functions = TypeList<math::Normalize, int, math::GELU, SeededDropout, int>;
using Launch = Arguments;
constexpr bool kHasRowWeights{true};
constexpr bool kWeighsRows{true};
constexpr bool kKeepsGradients{false};
constexpr bool kAverages{true};
using Loss = math::CrossEntropy;
using Rule = math::Adam;
using Schedule = math::Cosine;
using Input = float;
using Target = math::i32;
constexpr bool kAlignedInputs{true};
constexpr bool kExpandsInputs{false};
constexpr bool kPacksForGroups{false};
constexpr RowsPlan kRows{kNetwork, true, 2, 4, 2, 3, false, 0, 4};
constexpr WeightsPlan kWeights{2, 2, 4};
}  // namespace hl::fused

#include "fused/common/pack_kernel.cuh"
#include "fused/rows/rows_kernel.cuh"
#include "fused/rows/weights_kernel.cuh"
