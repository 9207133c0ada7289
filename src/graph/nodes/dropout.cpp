#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"

namespace hl::detail::graph {
namespace {

/// The way back applies the same mask to the gradient.
void drop(const Dropout& node, const Call& call, bool draws, const Tensor& mask, const Tensor& from) {
  if (!call.training()) return ops::copy(from, call.output(0));
  const Noise noise = call.noise();
  rows::run(as_matrix(from), rows::Dropout{node.function,
                                           {noise.seed, noise.step},
                                           draws,
                                           mask.data<std::uint8_t>(),
                                           rows::floats(from),
                                           rows::floats(call.output(0))});
}

}  // namespace

Types Dropout::types(const Types& inputs) { return {inputs[0], {inputs[0].shape, DType::U8}}; }

void Dropout::run(const Call& call) const {
  drop(*this, call, /*draws=*/true, call.output(1), call.input(0));
}

void Dropout::run_gradient(const Call& call) const {
  drop(*this, call, /*draws=*/false, call.saved(1), call.upstream());
}

Term Dropout::expand(const Site& site) const {
  const Term x = site.input(0);
  return x * make(*this, {filled(*x.graph, x.shape(), 1.0F)});
}

}  // namespace hl::detail::graph
