#include "graph/differentiate.hpp"
#include "graph/frame.hpp"
#include "kernels/ops.hpp"

namespace hl::detail::graph {

Types Product::types(const Types& inputs) const {
  return {{{inputs[0].shape[transposes_a ? 1 : 0], inputs[1].shape[transposes_b ? 0 : 1]}}};
}

void Product::run(const Call& call) const {
  const Tensor& result = call.output(0);
  const Tensor& bias = call.input(2).dtype() == result.dtype() ? call.input(2) : call.exact(2);
  ops::matmul(transposes_a ? call.input(0).transpose() : call.input(0),
              transposes_b ? call.input(1).transpose() : call.input(1), result,
              {call.frame().precision, bias, relu});
}

// What the next layer down needs comes last, so that the rest can be queued beside it.
void Product::reverse(Reverse& rule) const {
  const Value a = rule.input(0);
  const Value b = rule.input(1);
  const Value upstream = rule.upstream();
  rule.emit(2, ColumnSums{}, {upstream});
  transposes_b ? rule.emit(1, Product{true, transposes_a}, {upstream, a})
               : rule.emit(1, Product{!transposes_a, false}, {a, upstream});
  transposes_a ? rule.emit(0, Product{transposes_b, true}, {b, upstream})
               : rule.emit(0, Product{false, !transposes_b}, {upstream, b});
}

Types ColumnSums::types(const Types& inputs) { return {{{inputs[0].shape[1]}, DType::F32}}; }
void ColumnSums::run(const Call& call) { ops::reduce(Reduction::Sum, call.input(0), 0, call.output(0)); }

}  // namespace hl::detail::graph
