// Matrix products. The output is cut into tiles, and a thread computes one at a time.
#include <algorithm>
#include <utility>

#include "hotloop/tensor.hpp"
#include "kernels/cpu/flush_denormals.hpp"
#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/product.hpp"
#include "kernels/jobs.hpp"

namespace hl::cpu {
namespace {

void multiply(const Product& product) {
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::Avx512) return multiply_avx512(product);
  if (instruction_set() == InstructionSet::Avx2) return multiply_avx2(product);
#endif
  multiply_baseline(product);
}

/// Rows and columns of a tile. Tall ones copy b less often, and small ones feed more threads.
std::pair<i64, i64> tile_shape(const MatmulJob& job) {
  constexpr i64 kLongestSide = 384;
  constexpr i64 kLeastRows = 12;
  constexpr i64 kLeastWork = i64{1} << 18U;
  // More tiles are wanted of a product that can bear their cost.
  const i64 wanted = job.m * job.n * job.k >= 64 * kLeastWork ? 16 : 8;
  i64 down = math::ceil_div(job.m, kLongestSide);
  i64 across = math::ceil_div(job.n, kLongestSide);
  const auto rows = [&] {
    return std::min(job.m, math::round_up<i64>(math::ceil_div(job.m, down), Product::kRowStep));
  };
  const auto columns = [&] {
    return std::min(job.n, math::round_up<i64>(math::ceil_div(job.n, across), Product::kColumnStep));
  };
  while (down * across < wanted && rows() * math::round_up<i64>(columns(), 16) * job.k >= 2 * kLeastWork) {
    if (columns() > Product::kColumnStep) {
      across *= 2;
    } else if (rows() > kLeastRows) {
      down *= 2;
    } else {
      break;
    }
  }
  return {rows(), columns()};
}

/// The factor from one of its lines on.
Product::Factor factor(MatmulJob::Matrix matrix, bool has_contiguous_lines, i64 first_line) {
  const i64 line_stride = has_contiguous_lines ? matrix.leading : 1;
  return {static_cast<const float*>(matrix.data) + first_line * line_stride, line_stride,
          has_contiguous_lines ? 1 : matrix.leading};
}

void run_fp32(const MatmulJob& job) {
  const std::pair<i64, i64> tile = tile_shape(job);
  const i64 across = math::ceil_div(job.n, tile.second);
  parallel_for(math::ceil_div(job.m, tile.first) * across, 1, [&](i64 index, i64 /*end*/) {
    const FlushDenormals flush;
    const i64 row = index / across * tile.first;
    const i64 column = index % across * tile.second;
    multiply({.m = std::min(tile.first, job.m - row),
              .n = std::min(tile.second, job.n - column),
              .k = job.k,
              .a = factor(job.a, !job.a.transposed, row),
              .b = factor(job.b, job.b.transposed, column),
              .bias = job.bias == nullptr ? nullptr : static_cast<const float*>(job.bias) + column,
              .relu = job.relu,
              .c = static_cast<float*>(job.c) + row * job.n + column,
              .c_leading = job.n});
  });
}

Tensor packed_fp32(const void* data, DType dtype, Shape shape, Shape strides = {}) {
  return Tensor::wrap(const_cast<void*>(data), std::move(shape), dtype, Device::cpu(), std::move(strides))
      .to(DType::F32);
}

/// bf16 is emulated: widen the operands, multiply in fp32, round the result.
void run_bf16(const MatmulJob& job) {
  const auto widened = [](MatmulJob::Matrix matrix, i64 rows, i64 columns) {
    return packed_fp32(matrix.data, DType::BF16, {rows, columns},
                       matrix.transposed ? Shape{1, matrix.leading} : Shape{matrix.leading, 1});
  };
  const Tensor a = widened(job.a, job.m, job.k);
  const Tensor b = widened(job.b, job.k, job.n);
  const Tensor bias = job.bias == nullptr ? Tensor() : packed_fp32(job.bias, job.to, {job.n});
  const Tensor c = Tensor::empty({job.m, job.n}, DType::F32, Device::cpu());
  run_fp32({DType::F32,
            DType::F32,
            false,
            job.relu,
            job.m,
            job.n,
            job.k,
            {a.raw_data(), job.k, false},
            {b.raw_data(), job.n, false},
            bias.raw_data(),
            c.raw_data()});
  Tensor::wrap(job.c, c.shape(), job.to, Device::cpu()).copy_from(c);
}

}  // namespace

void run(const MatmulJob& job) { job.from == DType::BF16 ? run_bf16(job) : run_fp32(job); }

}  // namespace hl::cpu
