// cuBLASLt, loaded at first use.
#pragma once

#include <cublasLt.h>

#include "hotloop/device.hpp"
#include "tensor/shared_library.hpp"

namespace hl::cuda {

class Cublas {
  SharedLibrary library_;

 public:
  static const Cublas& get();

  /// One handle a device, shared by all threads. The device must be current.
  [[nodiscard]] cublasLtHandle_t handle(Device device) const;
  /// Throws DeviceError, or OutOfMemory, naming `what` unless the call succeeded.
  void check(cublasStatus_t status, const char* what) const;

  // Each function is a member of the same name.
#define HL_CUBLAS(name) decltype(::name)* const name = library_.function<decltype(::name)>(#name)
  // NOLINTBEGIN(readability-identifier-naming)
  HL_CUBLAS(cublasLtCreate);
  HL_CUBLAS(cublasLtGetStatusString);
  HL_CUBLAS(cublasLtMatmul);
  HL_CUBLAS(cublasLtMatmulAlgoGetHeuristic);
  HL_CUBLAS(cublasLtMatmulDescInit_internal);
  HL_CUBLAS(cublasLtMatmulDescSetAttribute);
  HL_CUBLAS(cublasLtMatmulPreferenceInit_internal);
  HL_CUBLAS(cublasLtMatmulPreferenceSetAttribute);
  HL_CUBLAS(cublasLtMatrixLayoutInit_internal);
  // NOLINTEND(readability-identifier-naming)
#undef HL_CUBLAS

 private:
  Cublas();
};

}  // namespace hl::cuda
