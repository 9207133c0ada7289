// A warp's product of two small matrices in shared memory: on the tensor cores for bf16, from sm_80 on, and
// otherwise in plain fp32.
#pragma once

#include <cuda_bf16.h>
#include <mma.h>

#include "kernels/cuda/launch.cuh"

namespace hl::cuda {

constexpr int kSquare = 16;
constexpr int kSumsPitch = kWarp + 4;

/// A few rows of 32 elements. The padding spreads a column over the banks.
template <class T>
struct alignas(32) Slab {
  static constexpr int kHeight = 64 / sizeof(T);
  static constexpr int kPitch = kWarp + 16 / sizeof(T);
  T at[kHeight][kPitch];

  /// Sets this lane's column to `element(row)`, in those squares that hold any of the first `rows`.
  template <class Element>
  __device__ __forceinline__ void fill(i64 rows, Element element) {
    T own[kHeight]{};  // So that all the loads are in flight together.
#pragma unroll
    for (int row = 0; row < kHeight; ++row) {
      if (row < kSquare || rows > kSquare) own[row] = element(row);
    }
#pragma unroll
    for (int row = 0; row < kHeight; ++row) at[row][threadIdx.x % kWarp] = own[row];
  }
};

/// 16 by 16 sums. A lane holds half a column.
template <class T>
class SquareSums {
 public:
  /// Adds a * b, or a * b^T. Both are the corners of squares in slabs.
  template <bool kTransposed>
  __device__ __forceinline__ void add(const T* a, const T* b) {
    constexpr int kPitch = Slab<T>::kPitch;
#pragma unroll 4
    for (int k = 0; k < kSquare; ++k) {
      const float factor = math::widen(b[kTransposed ? column() * kPitch + k : k * kPitch + column()]);
      for (int i = 0; i < 8; ++i) sums_[i] += math::widen(a[row(i) * kPitch + k]) * factor;
    }
  }
  __device__ __forceinline__ void store(float* to) const {
    for (int i = 0; i < 8; ++i) to[row(i) * kSumsPitch + column()] = sums_[i];
  }

 private:
  __device__ static int row(int i) { return 2 * i + static_cast<int>(threadIdx.x % kWarp / kSquare); }
  __device__ static int column() { return static_cast<int>(threadIdx.x % kSquare); }

  float sums_[8]{};
};

#if __CUDA_ARCH__ >= 800
template <>
class SquareSums<math::Bf16> {
 public:
  __device__ SquareSums() { nvcuda::wmma::fill_fragment(sums_, 0.0F); }

  template <bool kTransposed>
  __device__ __forceinline__ void add(const math::Bf16* a, const math::Bf16* b) {
    using namespace nvcuda::wmma;
    using Order = std::conditional_t<kTransposed, col_major, row_major>;
    fragment<matrix_a, kSquare, kSquare, kSquare, __nv_bfloat16, row_major> first;
    fragment<matrix_b, kSquare, kSquare, kSquare, __nv_bfloat16, Order> second;
    load_matrix_sync(first, reinterpret_cast<const __nv_bfloat16*>(a), Slab<math::Bf16>::kPitch);
    load_matrix_sync(second, reinterpret_cast<const __nv_bfloat16*>(b), Slab<math::Bf16>::kPitch);
    mma_sync(sums_, first, second, sums_);
  }
  __device__ __forceinline__ void store(float* to) const {
    nvcuda::wmma::store_matrix_sync(to, sums_, kSumsPitch, nvcuda::wmma::mem_row_major);
  }

 private:
  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, kSquare, kSquare, kSquare, float> sums_;
};
#endif

/// A slab's height by kColumns.
template <class T, int kColumns>
class SlabSums {
 public:
  /// Adds a * b, or a * b^T. It skips the squares past the given extents, which may exceed the slabs'.
  template <bool kTransposed>
  __device__ __forceinline__ void add(const Slab<T>& a, const Slab<T>& b, i64 rows, i64 columns, i64 depth) {
#pragma unroll
    for (int k = 0; k < (kTransposed ? kWarp : kHeight); k += kSquare) {
      for_squares([&](int row, int column) {
        if (k < depth && row < rows && column < columns)
          square(row, column)
              .template add<kTransposed>(&a.at[row][k], kTransposed ? &b.at[column][k] : &b.at[k][column]);
      });
    }
  }

  /// To rows of kSumsPitch floats.
  __device__ __forceinline__ void store(float* to) {
    for_squares([&](int row, int column) { square(row, column).store(to + row * kSumsPitch + column); });
  }

  /// Calls `body(row, sum)` down this lane's column, for the first `rows`. The sums pass through `room`.
  template <class Body>
  __device__ __forceinline__ void for_each(Slab<T>& room, int rows, Body body) {
    static_assert(kColumns == kWarp && sizeof(room) >= sizeof(float) * kSquare * kSumsPitch);
    auto* const sums = reinterpret_cast<float*>(&room);
#pragma unroll
    for (int first = 0; first < kHeight; first += kSquare) {
      if (first >= rows) break;
      for (int column = 0; column < kColumns; column += kSquare) square(first, column).store(sums + column);
      __syncwarp();
#pragma unroll
      for (int row = 0; row < kSquare; ++row) {
        if (first + row < rows) body(first + row, sums[row * kSumsPitch + threadIdx.x % kWarp]);
      }
      __syncwarp();
    }
  }

 private:
  static constexpr int kHeight = Slab<T>::kHeight;

  template <class Body>
  __device__ __forceinline__ static void for_squares(Body body) {
#pragma unroll
    for (int row = 0; row < kHeight; row += kSquare) {
#pragma unroll
      for (int column = 0; column < kColumns; column += kSquare) body(row, column);
    }
  }
  __device__ SquareSums<T>& square(int row, int column) { return squares_[row / kSquare][column / kSquare]; }

  SquareSums<T> squares_[kHeight / kSquare][kColumns / kSquare];
};

}  // namespace hl::cuda
