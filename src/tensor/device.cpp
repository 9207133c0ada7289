#include "hotloop/device.hpp"

#include <charconv>
#include <utility>

#include "hotloop/error.hpp"
#include "tensor/census.hpp"
#include "tensor/gpu.hpp"
#include "tensor/shared_library.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

thread_local const StreamScope* innermost_scope = nullptr;

}  // namespace

int Device::gpu_count() { return static_cast<int>(gpu::census().usable.size()); }

Device Device::cuda(int index) {
  const gpu::Census& census = gpu::census();
  const auto count = std::ssize(census.obstacles);
  if (index < 0 || index >= count) {
    throw DeviceError(text("there is no device cuda:", index, ": ",
                           census.usable.empty() ? census.why_none : text("the last is cuda:", count - 1)));
  }
  const std::string& obstacle = census.obstacles[static_cast<std::size_t>(index)];
  if (!obstacle.empty()) throw DeviceError(text("cuda:", index, " cannot be used: ", obstacle));
  return Device(index);
}

Device Device::automatic() { return gpu_count() > 0 ? cuda(gpu::census().usable.front()) : cpu(); }

Device Device::parse(std::string_view name) {
  if (name == "auto") return automatic();
  if (name == "cpu") return cpu();
  if (name == "cuda") return gpu_count() > 0 ? automatic() : cuda();
  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    int index = 0;
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + kPrefix.size(), last, index);
    if (error == std::errc() && end == last && index >= 0) return cuda(index);
  }
  throw ValueError(text("unknown device '", name, "': choose auto, cpu, cuda or cuda:N"));
}

std::string Device::name() const { return is_cpu() ? "CPU" : gpu::properties(*this).name; }

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : text("cuda:", device.index()); }

MemoryUsage memory_usage(Device device) {
  return device.is_cpu() ? MemoryUsage{} : gpu::memory_usage(device);
}

Stream::Stream(std::shared_ptr<CUstream_st> handle, Device device)
    : handle_(std::move(handle)), device_(device) {}

Stream::Stream(Device device) : Stream(device.is_cuda() ? gpu::create_stream(device) : nullptr, device) {}

Stream Stream::wrap(CUstream_st* handle, Device device) {
  return {std::shared_ptr<CUstream_st>(std::shared_ptr<void>(), handle), device};  // Points without owning.
}

Stream Stream::current(Device device) {
  for (const StreamScope* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    if (scope->stream_.device() == device) return scope->stream_;
  }
  return wrap(nullptr, device);
}

void Stream::synchronize() const {
  if (device_.is_cuda()) gpu::synchronize(*this);
}

void Stream::wait_for(const Stream& other) const {
  if (device_.is_cpu()) return other.synchronize();
  if (other.device_.is_cpu()) return;
  gpu::Event event(other.device_);
  event.record(other);
  event.hold(*this);
}

StreamScope::StreamScope(Stream stream) : stream_(std::move(stream)), outer_(innermost_scope) {
  innermost_scope = this;
}

StreamScope::~StreamScope() { innermost_scope = outer_; }

bool gpu::is_built_with_cuda() { return kCompiled; }

int gpu::driver_version() try {
  int version = 0;
  return SharedLibrary({"libcuda.so.1"}).function<int(int*)>("cuDriverGetVersion")(&version) == 0 ? version
                                                                                                  : 0;
} catch (const DeviceError&) {
  return 0;
}

}  // namespace hl
