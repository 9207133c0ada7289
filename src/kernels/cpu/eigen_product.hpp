// One thread's share of a matrix product, compiled once for each instruction set.
#pragma once

#include "kernels/jobs.hpp"

namespace hl::cpu {

/// The fp32 product c[m, n] = a[m, k] * b[k, n].
struct Product {
  i64 m, n, k;
  MatmulJob::Matrix a, b;
  float* c;
  i64 c_leading;
};

void product_baseline(const Product& product);
void product_avx2(const Product& product);
void product_avx512(const Product& product);

}  // namespace hl::cpu
