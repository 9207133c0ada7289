// The build defines HOTLOOP_PRODUCT as the name of the function for the instruction set in force.
#include "kernels/cpu/eigen_product.hpp"

#define EIGEN_DONT_PARALLELIZE
// Eigen's packed panels fit on the stack, so that a step allocates nothing.
#define EIGEN_STACK_ALLOCATION_LIMIT (512 * 1024)
#include <Eigen/Core>

namespace hl::cpu {
namespace {

template <int kOrder>
using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, kOrder>;
template <int kOrder>
using View = Eigen::Map<const Dense<kOrder>, Eigen::Unaligned, Eigen::OuterStride<>>;

template <class Body>
void with_view(MatmulJob::Matrix matrix, i64 rows, i64 columns, Body body) {
  const auto* data = static_cast<const float*>(matrix.data);
  const Eigen::OuterStride<> leading(matrix.leading);
  matrix.transposed ? body(View<Eigen::ColMajor>(data, rows, columns, leading))
                    : body(View<Eigen::RowMajor>(data, rows, columns, leading));
}

}  // namespace

void HOTLOOP_PRODUCT(const Product& product) {
  Eigen::Map<Dense<Eigen::RowMajor>, Eigen::Unaligned, Eigen::OuterStride<>> c(
      product.c, product.m, product.n, Eigen::OuterStride<>(product.c_leading));
  with_view(product.a, product.m, product.k, [&](const auto& a) {
    with_view(product.b, product.k, product.n, [&](const auto& b) { c.noalias() = a * b; });
  });
}

}  // namespace hl::cpu
