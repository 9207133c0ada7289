// Which of a machine's GPUs hotloop can use, and why not the others.
#pragma once

#include <string>
#include <vector>

#include "tensor/gpu.hpp"

namespace hl::gpu {

struct Census {
  std::vector<int> usable{};  ///< By CUDA's numbers.
  /// For each GPU that CUDA shows: why it cannot be used, with advice. Empty if it can.
  std::vector<std::string> obstacles{};
  std::string why_none{};  ///< Empty if any is usable.
  /// The machine has a GPU, or a driver for one, and yet none is usable. The user should hear of that.
  bool passes_over = false;
};

/// Of this machine and build. It creates no CUDA context.
const Census& census();

/// Versions are as CUDA gives them: 12080 for 12.8.
struct Software {
  std::string architectures;  ///< As in CMAKE_CUDA_ARCHITECTURES, with commas: "80-real,90".
  int toolkit_version;
  int driver_version;  ///< 0 without a driver.
};

/// Of any machine and build.
[[nodiscard]] Census take_census(const std::vector<Properties>& gpus, const Software& software);

}  // namespace hl::gpu
