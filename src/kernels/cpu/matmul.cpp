// Matrix products. The output is cut into tiles; a thread has Eigen compute one, then applies the bias and
// the ReLU while the tile is still in its cache.
#include <algorithm>
#include <utility>

#include "hotloop/tensor.hpp"
#include "kernels/cpu/eigen_product.hpp"
#include "kernels/cpu/flush_denormals.hpp"
#include "kernels/cpu/parallel.hpp"

namespace hl::cpu {
namespace {

auto* best_product() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return product_avx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return product_avx2;
#endif
  return product_baseline;
}

/// Rows and columns of a tile: large ones repack their operands less often, small ones feed more threads.
std::pair<i64, i64> tile_shape(const MatmulJob& job) {
  constexpr i64 kTilesWanted = 16;
  constexpr i64 kLeastWork = i64{1} << 17U;
  i64 rows = std::min<i64>(job.m, 256);
  i64 columns = std::min<i64>(job.n, 256);
  while (math::ceil_div(job.m, rows) * math::ceil_div(job.n, columns) < kTilesWanted &&
         rows * columns * job.k >= 2 * kLeastWork && std::max(rows, columns) >= 32) {
    i64& longer = rows >= columns ? rows : columns;
    longer = math::round_up<i64>(longer / 2, 16);
  }
  return {rows, columns};
}

/// The matrix from a row and column on.
MatmulJob::Matrix from_corner(MatmulJob::Matrix matrix, i64 row, i64 column) {
  if (matrix.transposed) std::swap(row, column);
  matrix.data = static_cast<const float*>(matrix.data) + row * matrix.leading + column;
  return matrix;
}

void run_fp32(const MatmulJob& job) {
  static auto* const multiply = best_product();
  const std::pair<i64, i64> tile = tile_shape(job);
  const i64 across = math::ceil_div(job.n, tile.second);
  parallel_for(math::ceil_div(job.m, tile.first) * across, 1, [&](i64 index, i64 /*end*/) {
    const FlushDenormals flush;
    const i64 row = index / across * tile.first;
    const i64 column = index % across * tile.second;
    const Product part{std::min(tile.first, job.m - row),
                       std::min(tile.second, job.n - column),
                       job.k,
                       from_corner(job.a, row, 0),
                       from_corner(job.b, 0, column),
                       static_cast<float*>(job.c) + row * job.n + column,
                       job.n};
    multiply(part);
    for (i64 i = 0; i < part.m; ++i) {
      float* c = part.c + i * job.n;
      if (job.bias != nullptr) {
        const float* bias = static_cast<const float*>(job.bias) + column;
        for (i64 j = 0; j < part.n; ++j) c[j] += bias[j];
      }
      if (job.relu) std::transform(c, c + part.n, c, math::rectified);
    }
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
