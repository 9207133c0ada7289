// What fused/source.cpp writes for the input stage.
#include "fused/common/types.hpp"

namespace hl::fused {
constexpr bool kHopper{true};
constexpr bool kPacksForGroups{false};
constexpr Network kNetwork{
    2, {5, 16, 1}, {256, 512},     {384, 640}, {}, {}, 0, {}, 1, {{Op::Activation, 1, 0, 0, 0}},
    0, 0,          {5, 3, 144, 2}, 0};
using Functions = TypeList<math::ReLU>;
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
__device__ const Copy kCopies[]{{Copy::Keys, 0, 0, 3, 0, 3, 0, 0}};
__device__ const Table kTables[]{{2, false, {15.0F, 16, 0, 64, false}, 0, 0, 2, 0, 0, true, 0, 0},
                                 {0, false, {0.0F, 0, 0, 5, true}, 2, 2, 3, 128, 0, false, 128, 1}};
__device__ const ColumnPair kPairs[]{{1, 0}, {1, 2}, {0, 0}};
constexpr int kTableCount{2};
constexpr u32 kTableKinds{33};
constexpr bool kHasEvenWidths{false};
}  // namespace hl::fused

#include "fused/stage/forward_kernels.cuh"
#include "fused/stage/update_kernels.cuh"
