// The CUDA runtime, as far as hotloop uses it, behind declarations that need no CUDA header.
// A build without the toolkit links gpu_absent.cpp instead of the other gpu_*.cpp files.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "hotloop/gpu.hpp"

struct CUgraphExec_st;

namespace hl::gpu {

constexpr bool kCompiled = HOTLOOP_CUDA != 0;

/// Allocated, and later freed, in the stream's order.
std::shared_ptr<void> allocate(std::int64_t bytes, const Stream& stream);
std::shared_ptr<void> allocate_pinned(std::int64_t bytes);
MemoryUsage memory_usage(Device device);
/// Queues a copy between any two memories.
void copy(void* to, const void* from, std::int64_t bytes, const Stream& stream);

std::shared_ptr<CUstream_st> create_stream(Device device);
void synchronize(const Stream& stream);
bool is_capturing(const Stream& stream);

/// Runs a destructor's CUDA calls, and drops their errors. A garbage collector may call a destructor while
/// some graph is being captured, and without this those calls would end the capture.
void clean_up(const std::function<void()>& calls) noexcept;

/// Work recorded once and launched as a whole.
class Graph {
 public:
  /// Records what `enqueue` sends to the device's current stream, without running it.
  Graph(Device device, const std::function<void()>& enqueue);
  void launch(const Stream& stream) const;

 private:
  std::shared_ptr<CUgraphExec_st> handle_;
};

}  // namespace hl::gpu
