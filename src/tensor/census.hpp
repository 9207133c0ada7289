// Works out which GPUs hotloop can use, from a description of the machine.
#pragma once

#include <string>
#include <vector>

#include "tensor/gpu.hpp"

namespace hl::gpu {

/// Versions are as CUDA gives them: 12080 for 12.8.
struct Software {
  std::string architectures;  ///< As in CMAKE_CUDA_ARCHITECTURES, with commas: "80-real,90".
  int toolkit_version;
  int driver_version;  ///< 0 without a driver.
};

/// As `census`, for any machine and build.
[[nodiscard]] Census take_census(const std::vector<Properties>& gpus, const Software& software);

}  // namespace hl::gpu
