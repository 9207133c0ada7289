#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"

namespace hl::detail::graph {
namespace {

template <class Kind>
Term factor_gradient(const Kind& product, const Site& site, std::size_t input, const Term& upstream) {
  const Term a = site.input(0);
  const Term b = site.input(1);
  if (input == 1) {
    return product.transposes_b ? make(Kind{true, product.transposes_a}, {upstream, a})
                                : make(Kind{!product.transposes_a, false}, {a, upstream});
  }
  return product.transposes_a ? make(Kind{product.transposes_b, true}, {b, upstream})
                              : make(Kind{false, !product.transposes_b}, {upstream, b});
}

}  // namespace

Types Product::types(const Types& inputs) const {
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  Shape shape = transposes_a ? Shape{a.back(), 0} : a;
  shape.back() = transposes_b ? b[0] : b.back();
  return {{shape}};
}

void Product::run(const Call& call) const {
  const Tensor a = as_matrix(call.input(0));
  const Tensor b = as_matrix(call.input(1));
  const Tensor result = as_matrix(call.output(0));
  const Tensor& bias = call.input(2).dtype() == result.dtype() ? call.input(2) : call.exact(2);
  ops::matmul(transposes_a ? a.transpose() : a, transposes_b ? b.transpose() : b, result,
              {call.frame().precision, bias, relu});
}

Term Product::forward(const Site& site, std::size_t input, const Term& tangent) {
  return input == 2 ? tangent : site.again(input, tangent);
}

Term Product::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  return input == 2 ? make(ColumnSums{}, {upstream}) : factor_gradient(*this, site, input, upstream);
}

Types ColumnSums::types(const Types& inputs) { return {{{inputs[0].shape.back()}, DType::F32}}; }
void ColumnSums::run(const Call& call) {
  ops::reduce(Reduction::Sum, as_matrix(call.input(0)), 0, call.output(0));
}

Types BatchedProduct::types(const Types& inputs) const {
  Shape shape = inputs[0].shape;
  shape.end()[-2] = shape.end()[transposes_a ? -1 : -2];
  shape.back() = inputs[1].shape.end()[transposes_b ? -2 : -1];
  return {{shape}};
}

void BatchedProduct::run(const Call& call) const {
  const Tensor a = transposes_a ? call.input(0).transpose() : call.input(0);
  const Tensor b = transposes_b ? call.input(1).transpose() : call.input(1);
  rows::run(as_matrix(call.output(0)),
            rows::BatchedProduct{a.size(-2),
                                 a.size(-1),
                                 {rows::floats(a), a.strides().end()[-2], a.strides().back()},
                                 {rows::floats(b), b.strides().back(), b.strides().end()[-2]},
                                 rows::floats(call.output(0))});
}

Term BatchedProduct::forward(const Site& site, std::size_t input, const Term& tangent) {
  return site.again(input, tangent);
}

Term BatchedProduct::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  return factor_gradient(*this, site, input, upstream);
}

}  // namespace hl::detail::graph
