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
  /// With several `parts`, the job is the first of as many that follow each other along k, and in c.
  Product(const MatmulJob& job, Device device, std::int32_t parts = 1)
      : job_(job), device_(device), handle_(lt_.handle(device)) {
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
    if (parts == 1) return;
    repeat(a_, parts, job.k * job.a.leading);
    repeat(b_, parts, job.k * job.b.leading);
    repeat(c_, parts, job.m * job.n);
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

  void repeat(cublasLtMatrixLayoutOpaque_t& layout, std::int32_t count, std::int64_t stride) const {
    const auto note = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      lt_.check(lt_.cublasLtMatrixLayoutSetAttribute(&layout, attribute, &value, sizeof(value)),
                "cublasLtMatrixLayoutSetAttribute");
    };
    note(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count);
    note(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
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

/// A gradient sums over many rows into few elements. If the rows are not whole multiples of 16 bytes, cuBLAS
/// may leave that to a few blocks. So the sum is cut into parts here, which are added in a fixed order.
bool run_in_parts(const MatmulJob& job, const Stream& stream) {
  constexpr i64 kFewestRows = 2048;
  constexpr i64 kFewestRowsInAPart = 256;
  constexpr i64 kBlockSide = 128;
  const Device device = stream.device();
  const i64 size = size_of(job.from);
  const bool is_aligned = job.a.leading * size % 16 == 0 && job.b.leading * size % 16 == 0;
  const bool is_plain = job.to == DType::F32 && job.bias == nullptr && !job.relu;
  if (!job.a.transposed || job.b.transposed || job.k < kFewestRows || is_aligned || !is_plain) return false;
  const i64 blocks = math::ceil_div(job.m, kBlockSide) * math::ceil_div(job.n, kBlockSide);
  const i64 part_bytes = job.m * job.n * i64{sizeof(float)};
  const i64 room = scratch_limit(device) / 2;
  const i64 wanted = std::min({job.k / kFewestRowsInAPart,
                               2 * i64{gpu::properties(device).multiprocessors} / blocks, room / part_bytes});
  if (wanted < 2) return false;

  MatmulJob part = job;
  part.k = math::round_up<i64>(math::ceil_div(job.k, wanted), 64);
  const i64 whole = job.k / part.k;
  const i64 parts = math::ceil_div(job.k, part.k);
  const i64 bytes = math::round_up<i64>(parts * part_bytes, 256);
  const i64 spare_bytes = room / 2;  // For cuBLAS and the reduction.
  const Tensor memory = scratch(bytes + spare_bytes, device);
  const Tensor spare = memory.slice(0, bytes, memory.numel());
  const ScratchScope lend(spare);
  const Tensor sums = Tensor::wrap(memory.raw_data(), {parts, job.m, job.n}, DType::F32, device);
  part.c = sums.raw_data();
  if (!Product(part, device, static_cast<std::int32_t>(whole)).run(stream)) return false;
  if (parts > whole) {
    for (MatmulJob::Matrix* matrix : {&part.a, &part.b})
      matrix->data = static_cast<const char*>(matrix->data) + whole * part.k * matrix->leading * size;
    part.c = sums.data<float>() + whole * job.m * job.n;
    part.k = job.k % part.k;
    if (!Product(part, device).run(stream)) return false;
  }
  ops::reduce(Reduction::Sum, sums, 0, Tensor::wrap(job.c, {job.m, job.n}, DType::F32, device));
  return true;
}

}  // namespace

void run(const MatmulJob& job, const Stream& stream) {
  const Device device = stream.device();
  const gpu::DeviceGuard guard(device);
  if (run_if_small(job, stream) || run_in_parts(job, stream)) return;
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
