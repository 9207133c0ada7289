// What fused/source.cpp writes for the stream schedule where the weights pass through a ring.
#include "stream_model.cuh"

namespace hl::fused {
constexpr bool kHopper{true};
constexpr bool kPacksForGroups{true};
constexpr StreamPlan kStream{kNetwork, true, 8, 1, 1, true, 0, false, false};
}  // namespace hl::fused

#include "fused/stream/by_chunks.cuh"
#include "fused/stream/gradient_kernel.cuh"
#include "fused/stream/stream_kernel.cuh"
