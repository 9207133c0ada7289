#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/ops.hpp"

namespace hl::detail::graph {
namespace {

/// What each element counts for in a mean or a maximum. Equal maxima share.
Term shares_of(const Reduce& reduce, const Site& site) {
  const Term x = site.input(0);
  const std::int64_t length = x.shape()[reduce.axis];
  if (reduce.reduction == Reduction::Mean && length != kRows) return 1.0F / static_cast<float>(length);
  if (reduce.reduction == Reduction::Mean)
    return 1.0F / reduced(Reduction::Sum, filled(*x.graph, {kRows}, 1.0F), 0);
  const Term is_largest = is_equal(x, site.result());
  return is_largest / reduced(Reduction::Sum, is_largest, reduce.axis);
}

}  // namespace

Types Reduce::types(const Types& inputs) const {
  Type type{inputs[0].shape, reduction == Reduction::ArgMax ? DType::I32 : DType::F32};
  type.shape[axis] = 1;
  return {type};
}

void Reduce::run(const Call& call) const { ops::reduce(reduction, call.input(0), axis, call.output(0)); }

Term Reduce::forward(const Site& site, std::size_t input, const Term& tangent) const {
  if (reduction == Reduction::ArgMax) return {};
  if (reduction != Reduction::Max) return site.again(input, tangent);
  return reduced(Reduction::Sum, tangent * shares_of(*this, site), axis);
}

Term Reduce::reverse(const Site& site, std::size_t /*input*/, const Term& upstream) const {
  if (reduction == Reduction::ArgMax) return {};
  return reduction == Reduction::Sum ? upstream : upstream * shares_of(*this, site);
}

}  // namespace hl::detail::graph
