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

  // NOLINTBEGIN(readability-identifier-naming)
  HL_IMPORT(library_, cublasLtCreate);
  HL_IMPORT(library_, cublasLtGetStatusString);
  HL_IMPORT(library_, cublasLtMatmul);
  HL_IMPORT(library_, cublasLtMatmulAlgoGetHeuristic);
  HL_IMPORT(library_, cublasLtMatmulDescInit_internal);
  HL_IMPORT(library_, cublasLtMatmulDescSetAttribute);
  HL_IMPORT(library_, cublasLtMatmulPreferenceInit_internal);
  HL_IMPORT(library_, cublasLtMatmulPreferenceSetAttribute);
  HL_IMPORT(library_, cublasLtMatrixLayoutInit_internal);
  HL_IMPORT(library_, cublasLtMatrixLayoutSetAttribute);
  // NOLINTEND(readability-identifier-naming)

 private:
  Cublas();
};

}  // namespace hl::cuda
