// The tensor cores' bf16 product, from sm_80 on. Its operands are made of 8 by 8 quarters, one register each:
// lane i holds row i / 4, columns 2 * (i % 4) and the next.
#pragma once

#include "math/scalar.hpp"

namespace hl::cuda {

__device__ __forceinline__ math::u32 transposed([[maybe_unused]] math::u32 quarter) {
  math::u32 result = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(quarter));
#endif
  return result;
}

/// Adds a * b^T. `a` is 16 by 16: the top left, bottom left, top right and bottom right quarters. `b` is 8 by
/// 16. The sums are a pair from the top quarter, then one from the bottom.
__device__ __forceinline__ void multiply_add([[maybe_unused]] float (&sums)[4],
                                             [[maybe_unused]] const math::u32 (&a)[4],
                                             [[maybe_unused]] const math::u32 (&b)[2]) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}

}  // namespace hl::cuda
