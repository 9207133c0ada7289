// What fused/source.cpp writes for the stream schedule before Hopper.
#include "stream_model.cuh"

namespace hl::fused {
constexpr bool kHopper{false};
constexpr bool kPacksForGroups{false};
constexpr StreamPlan kStream{kNetwork, true, 4, 2, 2};
}  // namespace hl::fused

#include "fused/stream/by_warps.cuh"
#include "fused/stream/stream_kernel.cuh"
