// bf16 products so small that latency is all. Several warps share 32 by 32 of the result, and divide the sum.
// Each loads its squares of both operands straight into registers, a lane 8 neighbours of each of 4 lines.
// A product does not mind the order of its terms, so those serve as they are for four quarters each. The
// lines are dealt in that same order, so transposing a square is transposing its quarters.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/mma.cuh"
#include "kernels/cuda/pack.cuh"

namespace hl::cuda {
namespace {

constexpr int kSide = 32;
constexpr int kSquaresInFlight = 2;
constexpr int kProductWarps = kThreads / kWarp;

/// As it lies in memory.
struct Factor {
  const math::Bf16* data;
  i64 leading;
  int lines, length;
  bool is_transposed;  ///< The sum runs over its lines, and not along them.
  bool is_packed;      ///< It can be read 8 elements at a time, and otherwise 2.

  static Factor of(const MatmulJob::Matrix& matrix, bool is_transposed, i64 own, i64 shared) {
    Factor result{static_cast<const math::Bf16*>(matrix.data),
                  matrix.leading,
                  static_cast<int>(is_transposed ? shared : own),
                  static_cast<int>(is_transposed ? own : shared),
                  is_transposed,
                  false};
    result.is_packed = result.divides_into(8);
    return result;
  }
  [[nodiscard]] bool divides_into(int count) const {
    return leading % count == 0 && length % count == 0 && is_aligned(data, sizeof(math::Bf16) * count);
  }
};

/// The line of a square that a lane has in its quarters of that number.
__device__ __forceinline__ int line_of(int quarter, int lane) {
  return lane / 8 * 8 + 2 * quarter + lane / 4 % 2;
}

struct Square {
  Pack<math::u32, 4> lines[4];

  /// Zeros past the edges.
  __device__ __forceinline__ void load(const Factor& factor, int first, int first_term) {
    const int lane = static_cast<int>(threadIdx.x) % kWarp;
    const int along = (factor.is_transposed ? first : first_term) + lane % 4 * 8;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int line = (factor.is_transposed ? first_term : first) + line_of(i, lane);
      const auto* from = reinterpret_cast<const math::u32*>(factor.data + line * factor.leading + along);
      const int left = line < factor.lines ? factor.length - along : 0;
      lines[i] = {};
      if (factor.is_packed && left > 0) lines[i] = load_pack<4>(from);
      for (int j = 0; !factor.is_packed && j < 4; ++j) {
        if (2 * j < left) lines[i].at[j] = from[j];
      }
    }
  }

  __device__ __forceinline__ void transpose() {
    const Square loaded = *this;
#pragma unroll
    for (int i = 0; i < 16; ++i) lines[i / 4].at[i % 4] = transposed(loaded.lines[i % 4].at[i / 4]);
  }
};

struct SmallProduct {
  Factor a, b;
  int m, n, k;
  int sharers;  ///< The warps that share a square of the result: a power of two.
  rows::Floats bias, c;
  bool relu;
  bool is_packed;  ///< The result can be written 4 elements at a time.

  __device__ __forceinline__ void finish(int row, int column, Pack<float, 4> sums) const {
    if (row >= m || column >= n) return;
    for (int i = 0; i < 4; ++i) {
      if (bias.data != nullptr && column + i < n) sums.at[i] += bias[column + i];
      if (relu) sums.at[i] = math::rectified(sums.at[i]);
    }
    const i64 at = i64{row} * n + column;
    if (is_packed && !c.bf16) return store_pack(static_cast<float*>(c.data) + at, sums);
    Pack<math::Bf16, 4> rounded;
    for (int i = 0; i < 4; ++i) math::assign(rounded.at[i], sums.at[i]);
    if (is_packed) return store_pack(static_cast<math::Bf16*>(c.data) + at, rounded);
    for (int i = 0; i < 4; ++i) {
      if (column + i < n) c.set(at + i, sums.at[i]);
    }
  }
};

__global__ void __launch_bounds__(kThreads, 2)
    small_product_kernel(const __grid_constant__ SmallProduct job) {
  __shared__ Pack<float, 4> of_warp[kProductWarps][kSide][kSide / 4 + 1];
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  const int warp = static_cast<int>(threadIdx.x) / kWarp;
  const int across = math::ceil_div(job.n, kSide);
  const int square = (static_cast<int>(blockIdx.x) * kProductWarps + warp) / job.sharers;
  const int share = warp & (job.sharers - 1);
  const int first_row = square / across * kSide;
  const int first_column = square % across * kSide;
  begin_kernel();

  float sums[2][4][4]{};
  const int apart = job.sharers * kSide;
#pragma unroll 1
  for (int first = share * kSide; first < job.k; first += kSquaresInFlight * apart) {
    Square a[kSquaresInFlight];
    Square b[kSquaresInFlight];
#pragma unroll
    for (int i = 0; i < kSquaresInFlight; ++i) {
      a[i].load(job.a, first_row, first + i * apart);
      b[i].load(job.b, first_column, first + i * apart);
    }
#pragma unroll
    for (int i = 0; i < kSquaresInFlight; ++i) {
      if (first + i * apart >= job.k) break;
      if (job.a.is_transposed) a[i].transpose();
      if (job.b.is_transposed) b[i].transpose();
#pragma unroll
      for (int piece = 0; piece < 16; ++piece) {
        const int term = piece / 8 * 2;
        const auto* rows = a[i].lines + piece / 4 % 2 * 2;
        const auto& columns = b[i].lines[piece % 4];
        multiply_add(sums[piece / 4 % 2][piece % 4],
                     {rows[0].at[term], rows[1].at[term], rows[0].at[term + 1], rows[1].at[term + 1]},
                     {columns.at[term], columns.at[term + 1]});
      }
    }
  }

#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int quarter = i / 2;
    const auto* own = sums[quarter / 2] + i % 2 * 2;
    const int first = quarter % 2 * 2;
    of_warp[warp][line_of(quarter, lane)][lane % 4 * 2 + i % 2] = {
        {own[0][first], own[0][first + 1], own[1][first], own[1][first + 1]}};
  }
  __syncthreads();
  for (int row = 4 * share + lane / 8; row < kSide; row += 4 * job.sharers) {
    Pack<float, 4> total{};
    for (int other = warp - share; other < warp - share + job.sharers; ++other) {
      const Pack<float, 4> part = of_warp[other][row][lane % 8];
      for (int i = 0; i < 4; ++i) total.at[i] += part.at[i];
    }
    job.finish(first_row + row, first_column + lane % 8 * 4, total);
  }
}

}  // namespace

bool run_if_small(const MatmulJob& job, const Stream& stream) {
  // Beyond so many terms for each multiprocessor to load, cuBLAS's larger tiles win.
  constexpr i64 kMostTerms = 1024;
  constexpr i64 kLeastCost = 128;
  const i64 squares = math::ceil_div<i64>(job.m, kSide) * math::ceil_div<i64>(job.n, kSide);
  const i64 turns = math::ceil_div<i64>(squares, gpu::properties(stream.device()).multiprocessors);
  if (job.from != DType::BF16 || std::max(job.k, kLeastCost) > kMostTerms / turns ||
      compiled_architecture(stream.device()) < 80)
    return false;
  const Factor a = Factor::of(job.a, job.a.transposed, job.m, job.k);
  const Factor b = Factor::of(job.b, !job.b.transposed, job.n, job.k);
  if (!a.divides_into(2) || !b.divides_into(2)) return false;

  // With few squares, each gets a block of its own.
  const i64 sharers =
      turns == 1 ? kProductWarps
                 : std::min<i64>(next_power_of_two(math::ceil_div<i64>(job.k, i64{kSquaresInFlight} * kSide)),
                                 kProductWarps);
  const bool bf16 = job.to == DType::BF16;
  launch(small_product_kernel, math::ceil_div<i64>(squares * sharers, kProductWarps), stream,
         SmallProduct{a,
                      b,
                      static_cast<int>(job.m),
                      static_cast<int>(job.n),
                      static_cast<int>(job.k),
                      static_cast<int>(sharers),
                      {const_cast<void*>(job.bias), bf16},
                      {job.c, bf16},
                      job.relu,
                      job.n % 4 == 0 && is_aligned(job.c, 16)});
  return true;
}

}  // namespace hl::cuda
