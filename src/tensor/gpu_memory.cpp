// Device and pinned memory. Each GPU has a pool of our own, so that its settings and statistics are ours
// alone.
#include <map>
#include <mutex>

#include "hotloop/error.hpp"
#include "tensor/cuda_status.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl::gpu {
namespace {

/// A pool that holds more than this gives its unused memory back at the next synchronization.
constexpr std::uint64_t kRetainedBytes = std::uint64_t{1} << 30U;

cudaMemPool_t pool_of(Device device) {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;  // Never destroyed: static tensors may outlive this map.
  const std::scoped_lock lock(mutex);
  cudaMemPool_t& pool = pools[device.index()];
  if (pool == nullptr) {
    cudaMemPoolProps settings{};
    settings.allocType = cudaMemAllocationTypePinned;
    settings.location = {cudaMemLocationTypeDevice, device.index()};
    check(cudaMemPoolCreate(&pool, &settings), "cudaMemPoolCreate");
    std::uint64_t retained = kRetainedBytes;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &retained),
          "cudaMemPoolSetAttribute");
  }
  return pool;
}

std::int64_t pool_statistic(Device device, cudaMemPoolAttr which) {
  std::uint64_t bytes = 0;
  check(cudaMemPoolGetAttribute(pool_of(device), which, &bytes), "cudaMemPoolGetAttribute");
  return static_cast<std::int64_t>(bytes);
}

[[noreturn]] void throw_out_of_memory(std::int64_t bytes, Device device) {
  discard(cudaErrorMemoryAllocation);
  check(cudaMemPoolTrimTo(pool_of(device), 0), "cudaMemPoolTrimTo");
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  throw OutOfMemory(text("out of memory on ", to_string(device), ": asked for ", bytes, " bytes, with ", free,
                         " of ", total, " free"));
}

}  // namespace

std::shared_ptr<void> allocate(std::int64_t bytes, const Stream& stream) {
  const Device device = stream.device();
  const DeviceGuard guard(device);
  // The pool would map all free memory before it found that a request can never fit.
  if (bytes > properties(device).memory_bytes) throw_out_of_memory(bytes, device);
  void* memory = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&memory, static_cast<std::size_t>(bytes), pool_of(device), stream.handle());
  if (status == cudaErrorMemoryAllocation) throw_out_of_memory(bytes, device);
  check(status, "cudaMallocFromPoolAsync");
  return {memory, [stream](void* pointer) noexcept {
            clean_up([&] {
              const DeviceGuard owner(stream.device());  // The default stream is that of the current device.
              discard(cudaFreeAsync(pointer, stream.handle()));
            });
          }};
}

std::shared_ptr<void> allocate_pinned(std::int64_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, static_cast<std::size_t>(bytes), cudaHostAllocPortable | cudaHostAllocMapped),
        text("allocating ", bytes, " bytes of pinned memory").c_str());
  return {memory, [](void* pointer) noexcept { clean_up([&] { discard(cudaFreeHost(pointer)); }); }};
}

MemoryUsage memory_usage(Device device) {
  const DeviceGuard guard(device);
  return {pool_statistic(device, cudaMemPoolAttrUsedMemCurrent),
          pool_statistic(device, cudaMemPoolAttrUsedMemHigh)};
}

void copy(void* to, const void* from, std::int64_t bytes, const Stream& stream) {
  const DeviceGuard guard(stream.device());
  check(cudaMemcpyAsync(to, from, static_cast<std::size_t>(bytes), cudaMemcpyDefault, stream.handle()),
        "cudaMemcpyAsync");
}

}  // namespace hl::gpu
