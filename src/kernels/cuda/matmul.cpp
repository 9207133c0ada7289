// Matrix products through cuBLASLt.
//
// cuBLAS is column-major, and a row-major matrix is the column-major form of its transpose, so c = a * b is
// asked for as c^T = b^T * a^T. That also puts the bias along the axis that the epilogues support.
//
// The algorithm is the heuristic's first choice. Timing the candidates could find a faster one, but then the
// same seed would no longer give the same bits.
#include <algorithm>
#include <optional>

#include "hotloop/error.hpp"
#include "kernels/cuda/cublas.hpp"
#include "kernels/ops.hpp"
#include "kernels/scratch.hpp"
#include "tensor/cuda_status.hpp"
#include "tensor/text.hpp"

namespace hl::cuda {
namespace {

cudaDataType_t cuda_type(DType dtype) { return dtype == DType::BF16 ? CUDA_R_16BF : CUDA_R_32F; }

cublasLtEpilogue_t epilogue_of(const MatmulJob& job) {
  if (job.bias != nullptr) return job.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return job.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

/// The heuristic assumes 256 bytes unless it is told.
std::uint32_t alignment_of(const void* pointer) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(pointer) | 256U;
  return static_cast<std::uint32_t>(address & (~address + 1));
}

/// A job in cuBLASLt's terms. The descriptors live in this object, so nothing is allocated.
class Product {
 public:
  Product(const MatmulJob& job, Device device) : job_(job), device_(device), handle_(lt_.handle(device)) {
    const cublasComputeType_t compute =
        job.allow_tf32 && job.from == DType::F32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    lt_.check(lt_.cublasLtMatmulDescInit_internal(&operation_, sizeof(operation_), compute, CUDA_R_32F),
              "cublasLtMatmulDescInit");
    set(CUBLASLT_MATMUL_DESC_TRANSA, job.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, job.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(job));
    if (job.bias != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, job.bias);
    describe(b_, job.b, job.from, job.k, job.n);
    describe(a_, job.a, job.from, job.m, job.k);
    describe(c_, {job.c, job.n, false}, job.to, job.m, job.n);
  }

  /// False, with nothing queued, if cuBLASLt has no algorithm for it.
  [[nodiscard]] bool run(const Stream& stream) {
    const std::optional<cublasLtMatmulHeuristicResult_t> choice = choose();
    if (!choice) return false;
    const Tensor workspace = scratch(static_cast<i64>(choice->workspaceSize), device_);
    const float one = 1.0F;
    const float zero = 0.0F;
    lt_.check(lt_.cublasLtMatmul(handle_, &operation_, &one, job_.b.data, &b_, job_.a.data, &a_, &zero,
                                 job_.c, &c_, job_.c, &c_, &choice->algo, workspace.raw_data(),
                                 static_cast<std::size_t>(workspace.numel()), stream.handle()),
              "cublasLtMatmul");
    return true;
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    lt_.check(lt_.cublasLtMatmulDescSetAttribute(&operation_, attribute, static_cast<const void*>(&value),
                                                 sizeof(T)),
              "cublasLtMatmulDescSetAttribute");
  }

  void describe(cublasLtMatrixLayoutOpaque_t& layout, MatmulJob::Matrix matrix, DType dtype, i64 rows,
                i64 columns) const {
    if (matrix.transposed) std::swap(rows, columns);
    lt_.check(lt_.cublasLtMatrixLayoutInit_internal(&layout, sizeof(layout), cuda_type(dtype),
                                                    static_cast<std::uint64_t>(columns),
                                                    static_cast<std::uint64_t>(rows), matrix.leading),
              "cublasLtMatrixLayoutInit");
  }

  /// cuBLASLt caches its answers.
  std::optional<cublasLtMatmulHeuristicResult_t> choose() {
    cublasLtMatmulPreferenceOpaque_t limits{};
    lt_.check(lt_.cublasLtMatmulPreferenceInit_internal(&limits, sizeof(limits)),
              "cublasLtMatmulPreferenceInit");
    const auto limit = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      lt_.check(lt_.cublasLtMatmulPreferenceSetAttribute(&limits, attribute, &value, sizeof(value)),
                "cublasLtMatmulPreferenceSetAttribute");
    };
    limit(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<std::uint64_t>(scratch_limit(device_)));
    // Otherwise a product that is split along k may add its parts in bf16.
    limit(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(job_.b.data));
    limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(job_.a.data));
    limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(job_.c));
    limit(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(job_.c));

    cublasLtMatmulHeuristicResult_t result{};
    int found = 0;
    const cublasStatus_t status = lt_.cublasLtMatmulAlgoGetHeuristic(handle_, &operation_, &b_, &a_, &c_, &c_,
                                                                     &limits, 1, &result, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) lt_.check(status, "cublasLtMatmulAlgoGetHeuristic");
    return found > 0 ? std::optional(result) : std::nullopt;
  }

  const Cublas& lt_ = Cublas::get();
  MatmulJob job_;
  Device device_;
  cublasLtHandle_t handle_;
  cublasLtMatmulDescOpaque_t operation_{};
  cublasLtMatrixLayoutOpaque_t a_{}, b_{}, c_{};
};

}  // namespace

void run(const MatmulJob& job, const Stream& stream) {
  const Device device = stream.device();
  const gpu::DeviceGuard guard(device);
  if (run_if_small(job, stream)) return;
  // The heuristic cannot be told of a misaligned bias.
  if (alignment_of(job.bias) >= 16 && Product(job, device).run(stream)) return;

  MatmulJob plain = job;
  plain.bias = nullptr;
  plain.relu = false;
  if (!Product(plain, device).run(stream)) {
    throw DeviceError(text("matmul: cuBLASLt has no ", to_string(job.from), " product of [", job.m, ", ",
                           job.k, "] and [", job.k, ", ", job.n, "] on ", device.name()));
  }
  const Tensor c = Tensor::wrap(job.c, {job.m, job.n}, job.to, device);
  if (job.bias != nullptr) {
    ops::arithmetic(math::Add{}, c, Tensor::wrap(const_cast<void*>(job.bias), {job.n}, job.to, device), c);
  }
  if (job.relu) ops::activate(math::ReLU{}, c, c);
}

}  // namespace hl::cuda
