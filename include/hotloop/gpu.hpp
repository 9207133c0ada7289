// What this machine and build offer, and what a program needs to share a GPU with other libraries.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "hotloop/device.hpp"

struct CUevent_st;

namespace hl::gpu {

[[nodiscard]] bool is_built_with_cuda();
/// The CUDA version that the driver serves, such as 12080 for 12.8; 0 without a driver. A build without CUDA
/// can tell too.
[[nodiscard]] int driver_version();

/// Looks for cuBLAS and NVRTC in these folders first, unless the process has loaded them already.
void prefer_libraries_in(std::vector<std::string> folders);

/// Which of a machine's GPUs hotloop can use, and why not the others.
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

// The rest takes GPUs, and not the CPU.

struct Properties {
  std::string name;
  int architecture = 0;  ///< 90 for compute capability 9.0.
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;
  std::int64_t memory_bytes = 0;
  bool has_memory_pools = true;
};
const Properties& properties(Device device);

/// Why kernels cannot be compiled while the program runs, as the fused executor's are. Empty if they can.
[[nodiscard]] std::string compiler_problem(Device device);

/// Waits for every stream of the device. CUDA forbids that during a capture, so it also waits for ours to
/// end.
void synchronize_all(Device device);

/// A point in a stream.
class Event {
 public:
  explicit Event(Device device);
  void record(const Stream& stream);
  /// Later work in `stream` waits for the point last recorded.
  void hold(const Stream& stream) const;
  void synchronize() const;
  /// Whether the work before that point has run. Does not block.
  [[nodiscard]] bool is_done() const;

 private:
  std::shared_ptr<CUevent_st> handle_;
};

}  // namespace hl::gpu
