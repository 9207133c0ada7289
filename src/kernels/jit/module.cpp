#include "kernels/jit/module.hpp"

#include <array>
#include <map>
#include <mutex>
#include <tuple>

#include "hotloop/error.hpp"
#include "kernels/jit/compiler.hpp"
#include "tensor/cuda_status.hpp"
#include "tensor/gpu.hpp"

namespace hl::jit {
namespace {

cudaLibrary_t library_of(const std::string& source, int architecture, Math math) {
  struct Loaded {
    std::mutex mutex;  // Its own, so that threads compile different sources side by side.
    std::string code;  // The driver may read it until each kernel's first launch.
    cudaLibrary_t library = nullptr;
  };
  static std::mutex mutex;
  static std::map<std::tuple<int, Math, std::string>, Loaded> all;
  std::unique_lock lookup(mutex);
  Loaded& loaded = all[{architecture, math, source}];
  lookup.unlock();

  const std::scoped_lock lock(loaded.mutex);
  if (loaded.library == nullptr) {
    loaded.code = compile(source, architecture, math);
    gpu::check(
        cudaLibraryLoadData(&loaded.library, loaded.code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "cudaLibraryLoadData");
  }
  return loaded.library;
}

}  // namespace

Kernel::Kernel(const std::string& source, const char* name, Shape shape, Device device, Math math)
    : shape_(shape) {
  const gpu::DeviceGuard guard(device);
  gpu::check(
      cudaLibraryGetKernel(&handle_, library_of(source, gpu::properties(device).architecture, math), name),
      name);
}

void Kernel::prefer_shared_memory(Device device) const {
  gpu::check(cudaKernelSetAttributeForDevice(handle_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                             shape_.shared_bytes, device.index()),
             "cudaKernelSetAttributeForDevice");
  gpu::check(cudaKernelSetAttributeForDevice(handle_, cudaFuncAttributePreferredSharedMemoryCarveout,
                                             cudaSharedmemCarveoutMaxShared, device.index()),
             "cudaKernelSetAttributeForDevice");
}

void Kernel::launch(std::int64_t blocks, void** arguments, bool early, const Stream& stream,
                    std::int64_t rows) const {
  if (blocks > 0x7FFFFFFF) throw ShapeError("the batch is too large for one kernel launch");
  const gpu::DeviceGuard guard(stream.device());
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (early) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape_.cluster > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape_.cluster), 1, 1};
  }
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(blocks), static_cast<unsigned>(rows)),
                                  dim3(static_cast<unsigned>(shape_.threads)),
                                  static_cast<std::size_t>(shape_.shared_bytes),
                                  stream.handle(),
                                  attributes.data(),
                                  count};
  gpu::check(cudaLaunchKernelExC(&config, handle_, arguments), "launching a compiled kernel");
}

}  // namespace hl::jit
