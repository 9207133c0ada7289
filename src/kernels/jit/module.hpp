// Compiled kernels, loaded on a GPU.
#pragma once

#include <cstdint>
#include <string>

#include "hotloop/device.hpp"
#include "kernels/jit/compiler.hpp"

struct CUkern_st;

namespace hl::jit {

class Kernel {
 public:
  struct Shape {
    int threads;
    int shared_bytes = 0;
    int cluster = 1;
  };

  Kernel() = default;
  /// The `extern "C"` kernel of that name. A source is compiled and loaded once, for the rest of the process.
  Kernel(const std::string& source, const char* name, Shape shape, Device device, Math math);

  /// Kernels that divide L1 and shared memory differently cannot share a multiprocessor. This asks for the
  /// most shared memory, and must precede a launch with more than 48 KB.
  void prefer_shared_memory(Device device) const;

  /// `arguments` points to each of the kernel's parameters. With `early` it may start before the kernel ahead
  /// of it has ended, and must do its own waiting. The grid has `rows` rows of that many blocks.
  void launch(std::int64_t blocks, void** arguments, bool early, const Stream& stream,
              std::int64_t rows = 1) const;

 private:
  CUkern_st* handle_ = nullptr;
  Shape shape_{};
};

}  // namespace hl::jit
