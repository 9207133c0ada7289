#include "kernels/cuda/cublas.hpp"

#include <map>
#include <mutex>

#include "hotloop/error.hpp"
#include "kernels/jobs.hpp"
#include "tensor/cuda_status.hpp"
#include "tensor/text.hpp"

namespace hl::cuda {

Cublas::Cublas()
    : library_({text("libcublasLt.so.", CUBLAS_VER_MAJOR),
                text(HOTLOOP_CUDA_LIBRARY_DIR, "/libcublasLt.so.", CUBLAS_VER_MAJOR)}) {}

const Cublas& Cublas::get() {
  static const Cublas loaded;
  return loaded;
}

cublasLtHandle_t Cublas::handle(Device device) const {
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[device.index()];
  if (handle == nullptr) check(cublasLtCreate(&handle), "cublasLtCreate");
  return handle;
}

void Cublas::check(cublasStatus_t status, const char* what) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = text(what, ": ", cublasLtGetStatusString(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw DeviceError(message);
}

void start_cublas(Device device) {
  const gpu::DeviceGuard guard(device);
  static_cast<void>(Cublas::get().handle(device));
}

}  // namespace hl::cuda
