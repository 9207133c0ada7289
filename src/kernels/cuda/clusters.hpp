// How large a cluster of blocks a GPU has room for. A small one, or a MIG slice, may have less than others.
#pragma once

#include "hotloop/device.hpp"

namespace hl::cuda {

/// 8, 4, 2 or 1, for blocks that each fill a multiprocessor. The GPU must have compute capability 9.0.
[[nodiscard]] int largest_cluster(Device device);

}  // namespace hl::cuda
