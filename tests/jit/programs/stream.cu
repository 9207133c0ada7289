// What fused/source.cpp writes for the stream schedule.
#include "stream_model.cuh"

namespace hl::fused {
constexpr bool kHopper{true};
constexpr bool kPacksForGroups{true};
constexpr StreamPlan kStream{kNetwork, true, 12, 1, 1, true, 4, true};
}  // namespace hl::fused

#include "fused/common/apply_kernel.cuh"
#include "fused/stream/by_groups.cuh"
#include "fused/stream/stream_kernel.cuh"
#include "fused/stream/update_kernel.cuh"
