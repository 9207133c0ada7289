// bf16 products so small that latency is all. Several warps share 32 by 32 of the result, and divide the sum.
// Each loads its squares of both operands straight into registers, a lane 8 neighbours of each of 4 lines.
// A product does not mind the order of its terms, so those serve as they are for four quarters each. The
// lines are dealt in that same order, so transposing a square is transposing its quarters.
#include <bit>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/mma.cuh"
#include "kernels/cuda/pack.cuh"

namespace hl::cuda {
namespace {

constexpr int kSide = 32;
constexpr int kSquaresInFlight = 2;
constexpr int kProductWarps = kThreads / kWarp;

/// As it lies in memory, counted in pairs of elements.
struct Factor {
  const math::u32* data;
  int leading;
  int lines, length;
  bool is_transposed;  ///< The sum runs over its lines, and not along them.

  static Factor of(const MatmulJob::Matrix& matrix, bool is_transposed, i64 own, i64 shared) {
    return {static_cast<const math::u32*>(matrix.data), static_cast<int>(matrix.leading / 2),
            static_cast<int>(is_transposed ? shared : own),
            static_cast<int>((is_transposed ? own : shared) / 2), is_transposed};
  }
};

/// Whether both operands can be read so many elements at a time.
bool divides_into(const MatmulJob& job, i64 count) {
  constexpr i64 kLongestLine = i64{1} << 20U;
  const auto divides = [&](const MatmulJob::Matrix& matrix, i64 length) {
    return matrix.leading <= kLongestLine && matrix.leading % count == 0 && length % count == 0 &&
           is_aligned(matrix.data, sizeof(math::Bf16) * count);
  };
  return divides(job.a, job.a.transposed ? job.m : job.k) && divides(job.b, job.b.transposed ? job.k : job.n);
}

/// The line of a square that a lane has in its quarters of that number.
__device__ __forceinline__ int line_of(int quarter, int lane) {
  return lane / 8 * 8 + 2 * quarter + lane / 4 % 2;
}

struct Square {
  Pack<math::u32, 4> lines[4];

  __device__ __forceinline__ void transpose() {
    const Square loaded = *this;
#pragma unroll
    for (int i = 0; i < 16; ++i) lines[i / 4].at[i % 4] = transposed(loaded.lines[i % 4].at[i / 4]);
  }
};

/// A lane's way through a factor, `apart` terms at a time.
class Reader {
 public:
  __device__ __forceinline__ Reader(const Factor& factor, int first, int first_term, int apart)
      : leading_(factor.leading),
        lines_apart_(factor.is_transposed ? apart : 0),
        pairs_apart_(factor.is_transposed ? 0 : apart / 2) {
    const int lane = static_cast<int>(threadIdx.x) % kWarp;
    const int line = (factor.is_transposed ? first_term : first) + line_of(0, lane);
    const int pair = (factor.is_transposed ? first : first_term) / 2 + lane % 4 * 4;
    from_ = factor.data + i64{line} * leading_ + pair;
    lines_left_ = factor.lines - line;
    pairs_left_ = factor.length - pair;
    asm volatile("" : "+l"(from_), "+r"(lines_left_), "+r"(pairs_left_));  // Before the kernel waits.
  }

  /// Zeros past the edges.
  template <int kPack>
  __device__ __forceinline__ Square next() {
    __builtin_assume(__isGlobal(from_) != 0);
    Square square{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; j += kPack) {
        if (2 * i >= lines_left_ || j >= pairs_left_) continue;
        const auto loaded = load_pack<kPack>(from_ + (2 * i * leading_ + j));
        for (int own = 0; own < kPack; ++own) square.lines[i].at[j + own] = loaded.at[own];
      }
    }
    from_ += lines_apart_ * leading_ + pairs_apart_;
    lines_left_ -= lines_apart_;
    pairs_left_ -= pairs_apart_;
    return square;
  }

 private:
  const math::u32* from_;
  int leading_, lines_apart_, pairs_apart_;
  int lines_left_, pairs_left_;
};

template <class Result>
struct SmallProduct {
  Factor a, b;
  int m, n, k;
  int sharer_bits;  ///< 2 to this power warps share a square of the result.
  const Result* bias;
  Result* c;
  bool relu;
  bool is_packed;  ///< The result can be written 4 elements at a time.

  __device__ __forceinline__ void store(int row, int column, const Pack<float, 4>& sums) const {
    Pack<Result, 4> results;
    for (int i = 0; i < 4; ++i) math::assign(results.at[i], relu ? math::rectified(sums.at[i]) : sums.at[i]);
    Result* const to = c + i64{row} * n + column;
    if (is_packed) return store_pack(to, results);
    for (int i = 0; i < 4; ++i) {
      if (column + i < n) to[i] = results.at[i];
    }
  }
};

/// It reads kPack pairs at a time.
template <class Result, int kPack>
__global__ void __launch_bounds__(kThreads, 2)
    small_product_kernel(const __grid_constant__ SmallProduct<Result> job) {
  __shared__ Pack<float, 4> of_warp[kProductWarps][kSide][kSide / 4 + 1];
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  const int warp = static_cast<int>(threadIdx.x) / kWarp;
  const int across = math::ceil_div(job.n, kSide);
  const int sharers = 1 << job.sharer_bits;
  const int square = (static_cast<int>(blockIdx.x) * kProductWarps + warp) >> job.sharer_bits;
  const int share = warp & (sharers - 1);
  const int first_row = square / across * kSide;
  const int first_column = square % across * kSide;
  const int column = first_column + lane % 8 * 4;  // The first of those that it finishes.
  const int apart = sharers * kSide;
  Reader of_a(job.a, first_row, share * kSide, apart);
  Reader of_b(job.b, first_column, share * kSide, apart);
  begin_kernel();

  Result biases[4]{};
  for (int i = 0; i < 4; ++i) {
    if (job.bias != nullptr && column + i < job.n) biases[i] = job.bias[column + i];
  }
  float sums[2][4][4]{};
#pragma unroll 1
  for (int first = share * kSide; first < job.k; first += kSquaresInFlight * apart) {
    Square a[kSquaresInFlight];
    Square b[kSquaresInFlight];
#pragma unroll
    for (int i = 0; i < kSquaresInFlight; ++i) {
      a[i] = of_a.next<kPack>();
      b[i] = of_b.next<kPack>();
    }
#pragma unroll
    for (int i = 0; i < kSquaresInFlight; ++i) {
      if (first + i * apart >= job.k) break;
      if (job.a.is_transposed) a[i].transpose();
      if (job.b.is_transposed) b[i].transpose();
#pragma unroll
      for (int piece = 0; piece < 16; ++piece) {
        const int term = piece / 8 * 2;
        const auto* rows = &a[i].lines[piece / 4 % 2 == 0 ? 0 : 2];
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
    const auto* own = &sums[quarter / 2][i % 2 == 0 ? 0 : 2];
    const int first = quarter % 2 * 2;
    of_warp[warp][line_of(quarter, lane)][lane % 4 * 2 + i % 2] = {
        {own[0][first], own[0][first + 1], own[1][first], own[1][first + 1]}};
  }
  __syncthreads();
#pragma unroll 1
  for (int row = 4 * share + lane / 8; row < math::smaller(kSide, job.m - first_row) && column < job.n;
       row += 4 * sharers) {
    Pack<float, 4> total{};
#pragma unroll
    for (int other = 0; other < kProductWarps; ++other) {
      const Pack<float, 4> part =
          other < sharers ? of_warp[warp - share + other][row][lane % 8] : Pack<float, 4>{};
      for (int i = 0; i < 4; ++i) total.at[i] += part.at[i];
    }
    for (int i = 0; i < 4; ++i) total.at[i] += math::widen(biases[i]);
    job.store(first_row + row, column, total);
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
  if (!divides_into(job, 2)) return false;

  // With few squares, each gets a block of its own.
  const i64 sharers =
      turns == 1 ? kProductWarps
                 : std::min<i64>(next_power_of_two(math::ceil_div<i64>(job.k, i64{kSquaresInFlight} * kSide)),
                                 kProductWarps);
  with_float_type(job.to, [&]<class Result>(Result) {
    const SmallProduct<Result> own{Factor::of(job.a, job.a.transposed, job.m, job.k),
                                   Factor::of(job.b, !job.b.transposed, job.n, job.k),
                                   static_cast<int>(job.m),
                                   static_cast<int>(job.n),
                                   static_cast<int>(job.k),
                                   std::countr_zero(static_cast<unsigned>(sharers)),
                                   static_cast<const Result*>(job.bias),
                                   static_cast<Result*>(job.c),
                                   job.relu,
                                   job.n % 4 == 0 && is_aligned(job.c, 16)};
    launch(divides_into(job, 8) ? small_product_kernel<Result, 4> : small_product_kernel<Result, 1>,
           math::ceil_div<i64>(squares * sharers, kProductWarps), stream, own);
  });
  return true;
}

}  // namespace hl::cuda
