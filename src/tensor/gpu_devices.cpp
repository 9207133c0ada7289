// Finding and selecting GPUs.
#include <vector>

#include "hotloop/error.hpp"
#include "tensor/cuda_status.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl::gpu {
namespace {

const char* advice_for(cudaError_t status) {
  if (status != cudaErrorInitializationError) return "";
  return "; if this process was forked from one that had used CUDA, start it with spawn instead";
}

}  // namespace

void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  discard(status);
  const std::string message =
      text(what, ": ", cudaGetErrorString(status), " (", cudaGetErrorName(status), ")", advice_for(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw DeviceError(message);
}

void discard(cudaError_t status) noexcept {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
}

DeviceGuard::DeviceGuard(Device device) {
  check(cudaGetDevice(&previous_), "cudaGetDevice");
  switched_ = previous_ != device.index();
  if (switched_) check(cudaSetDevice(device.index()), "cudaSetDevice");
}

DeviceGuard::~DeviceGuard() {
  if (switched_) discard(cudaSetDevice(previous_));
}

const Census& census() {
  static const Census found = []() -> Census {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    discard(status);
    if (status == cudaSuccess) return {count, count == 0 ? "no GPU was found" : ""};
    if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
      return {0, text("no NVIDIA driver for CUDA ", CUDART_VERSION / 1000, " was found")};
    }
    return {0, text(cudaGetErrorString(status), advice_for(status))};
  }();
  return found;
}

const Properties& properties(Device device) {
  static const std::vector<Properties> all = [] {
    std::vector<Properties> list;
    for (int index = 0; index < census().count; ++index) {
      cudaDeviceProp found{};
      check(cudaGetDeviceProperties(&found, index), "cudaGetDeviceProperties");
      list.push_back({found.name, found.major * 10 + found.minor, found.multiProcessorCount,
                      static_cast<int>(found.sharedMemPerBlockOptin),
                      static_cast<std::int64_t>(found.totalGlobalMem)});
    }
    return list;
  }();
  return all.at(static_cast<std::size_t>(device.index()));
}

}  // namespace hl::gpu
