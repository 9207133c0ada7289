#include <map>

#include "kernels/cuda/clusters.hpp"
#include "kernels/cuda/launch.cuh"

namespace hl::cuda {
namespace {

__global__ void empty_kernel() {}

bool has_room_for_cluster(unsigned blocks, int shared_bytes) {
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {blocks, 1, 1};
  const cudaLaunchConfig_t config{dim3(blocks), dim3(kThreads), static_cast<std::size_t>(shared_bytes),
                                  nullptr,      &cluster,       1};
  int clusters = 0;
  // A size that the GPU cannot run is either refused or counted as 0.
  const cudaError_t status = cudaOccupancyMaxActiveClusters(&clusters, empty_kernel, &config);
  gpu::discard(status);
  return status == cudaSuccess && clusters > 0;
}

}  // namespace

int compiled_architecture(Device device) {
  thread_local std::map<int, int> known;
  auto found = known.find(device.index());
  if (found == known.end()) {
    cudaFuncAttributes attributes{};
    gpu::check(cudaFuncGetAttributes(&attributes, empty_kernel), "loading hotloop's kernels for this GPU");
    found = known.emplace(device.index(), attributes.ptxVersion).first;
  }
  return found->second;
}

int largest_cluster(Device device) {
  thread_local std::map<int, int> known;
  if (const auto found = known.find(device.index()); found != known.end()) return found->second;
  const gpu::DeviceGuard guard(device);
  const int shared_bytes = gpu::properties(device).shared_bytes_per_block;
  gpu::check(cudaFuncSetAttribute(empty_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
             "cudaFuncSetAttribute");
  unsigned blocks = 8;  // The most that needs no opting in.
  while (blocks > 1 && !has_room_for_cluster(blocks, shared_bytes)) blocks /= 2;
  return known[device.index()] = static_cast<int>(blocks);
}

}  // namespace hl::cuda
