#include <map>

#include "kernels/cuda/launch.cuh"

namespace hl::cuda {
namespace {

__global__ void empty_kernel() {}

}  // namespace

bool may_start_early(Device device) {
  thread_local std::map<int, bool> known;
  auto found = known.find(device.index());
  if (found == known.end()) {
    // The device's own architecture would not tell: it may be running code compiled for an older one.
    cudaFuncAttributes attributes{};
    gpu::check(cudaFuncGetAttributes(&attributes, empty_kernel), "loading hotloop's kernels for this GPU");
    found = known.emplace(device.index(), attributes.ptxVersion >= 90).first;
  }
  return found->second;
}

}  // namespace hl::cuda
