// Where tensors live, and the queues in which GPU work runs.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct CUstream_st;  // cudaStream_t points to this, so no CUDA header is needed here.

namespace hl {

/// The CPU or one GPU.
class Device {
 public:
  [[nodiscard]] static Device cpu() noexcept { return Device(-1); }
  /// Throws DeviceError, with the reason, if there is no such GPU or hotloop cannot use it.
  [[nodiscard]] static Device cuda(int index = 0);
  /// The first GPU that hotloop can use, or else the CPU. Then `cuda()` throws the reason.
  [[nodiscard]] static Device automatic();
  /// "auto", "cpu", "cuda" or "cuda:N".
  [[nodiscard]] static Device parse(std::string_view name);
  /// The GPUs that hotloop can use: 0 without a driver, or in a build without CUDA.
  [[nodiscard]] static int gpu_count();

  [[nodiscard]] bool is_cpu() const noexcept { return index_ < 0; }
  [[nodiscard]] bool is_cuda() const noexcept { return index_ >= 0; }
  /// The CUDA device number; -1 for the CPU.
  [[nodiscard]] int index() const noexcept { return index_; }
  /// For people: "NVIDIA H200" or "CPU".
  [[nodiscard]] std::string name() const;

  bool operator==(const Device&) const = default;

 private:
  explicit Device(int index) noexcept : index_(index) {}
  int index_;
};

/// "cpu" or "cuda:N".
[[nodiscard]] std::string to_string(Device device);

/// Bytes that hotloop's tensors and workspaces hold on a GPU. Both are 0 for the CPU.
struct MemoryUsage {
  std::int64_t current = 0;
  std::int64_t peak = 0;
};
[[nodiscard]] MemoryUsage memory_usage(Device device);

/// A queue of GPU work. Copies share the queue. On the CPU, work runs at once and a stream does nothing.
class Stream {
 public:
  /// A new queue, which does not synchronize with CUDA's default stream.
  explicit Stream(Device device);
  /// The caller's cudaStream_t (null is the default stream). It must outlive tensors allocated on it.
  [[nodiscard]] static Stream wrap(CUstream_st* handle, Device device);
  /// Where this thread's operations on `device` go: the innermost StreamScope, else the default stream.
  [[nodiscard]] static Stream current(Device device);

  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] CUstream_st* handle() const noexcept { return handle_.get(); }

  /// Blocks until everything queued so far has run.
  void synchronize() const;
  /// Makes later work here wait for what `other` holds now. Does not block.
  void wait_for(const Stream& other) const;

 private:
  Stream(std::shared_ptr<CUstream_st> handle, Device device);
  std::shared_ptr<CUstream_st> handle_;
  Device device_;
};

/// Sends this thread's operations on the stream's device to that stream until the scope ends.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  friend class Stream;
  Stream stream_;
  const StreamScope* outer_;
};

}  // namespace hl
