// For files that call CUDA directly: status checks and the choice of device.
#pragma once

#include <cuda_runtime_api.h>

#include "hotloop/gpu.hpp"

namespace hl::gpu {

/// Throws DeviceError, or OutOfMemory, naming `what` unless the call succeeded.
void check(cudaError_t status, const char* what);

/// For destructors, which cannot throw: keeps a failure from surfacing in the caller's next CUDA call.
void discard(cudaError_t status) noexcept;

/// Makes a GPU current, and puts the caller's choice back afterwards.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int previous_ = 0;
  bool switched_ = false;
};

}  // namespace hl::gpu
