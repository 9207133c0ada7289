// Finding and selecting GPUs.
#include <vector>

#include "hotloop/error.hpp"
#include "tensor/census.hpp"
#include "tensor/cuda_status.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl::gpu {
namespace {

const char* advice_for(cudaError_t status) {
  if (status != cudaErrorInitializationError) return "";
  return "; if this process was forked from one that had used CUDA, start it with spawn instead";
}

Properties properties_of(int index) {
  cudaDeviceProp found{};
  check(cudaGetDeviceProperties(&found, index), "cudaGetDeviceProperties");
  int pools = 0;
  check(cudaDeviceGetAttribute(&pools, cudaDevAttrMemoryPoolsSupported, index), "cudaDeviceGetAttribute");
  return {found.name,
          found.major * 10 + found.minor,
          found.multiProcessorCount,
          static_cast<int>(found.sharedMemPerBlockOptin),
          static_cast<std::int64_t>(found.totalGlobalMem),
          pools != 0};
}

struct Machine {
  std::vector<Properties> gpus{};
  Census census{};
};

Machine survey() try {
  Software software{HOTLOOP_CUDA_ARCHITECTURES, CUDART_VERSION, 0};
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  discard(status);
  if (status == cudaErrorStubLibrary) return {.census = take_census({}, software)};
  if (status != cudaErrorInsufficientDriver && status != cudaErrorNoDevice) check(status, "starting CUDA");
  check(cudaDriverGetVersion(&software.driver_version), "cudaDriverGetVersion");
  Machine found;
  for (int index = 0; status == cudaSuccess && index < count; ++index)
    found.gpus.push_back(properties_of(index));
  found.census = take_census(found.gpus, software);
  return found;
} catch (const Error& error) {
  return {.census = {.why_none = error.what(), .passes_over = true}};
}

const Machine& machine() {
  static const Machine found = survey();
  return found;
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

const Census& census() { return machine().census; }

const Properties& properties(Device device) {
  return machine().gpus.at(static_cast<std::size_t>(device.index()));
}

}  // namespace hl::gpu
