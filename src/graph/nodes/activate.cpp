#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/ops.hpp"

namespace hl::detail::graph {

Types Activate::types(const Types& inputs) { return {inputs[0]}; }
void Activate::run(const Call& call) const { ops::activate(function, call.input(0), call.output(0)); }

Term Activate::forward(const Site& site, std::size_t /*input*/, const Term& tangent) const {
  const Term slope = slope_of(function, site.input(0), site.result());
  if (!slope.is_value()) site.refuse();
  return tangent * slope;
}

Term Activate::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  if (!site.is_final()) return forward(site, input, upstream);
  // Where the output will do, the input need not be kept, or even made.
  const Term x = derivative_from_output(function) ? site.result() : site.input(0);
  return make(ActivationGradient{function}, {x, site.result(), upstream});
}

Types ActivationGradient::types(const Types& inputs) { return {inputs[0]}; }

void ActivationGradient::run(const Call& call) const {
  ops::activation_backward(function, call.input(0), as_matrix(call.input(1)), call.input(2), call.output(0),
                           call.output(1));
}

}  // namespace hl::detail::graph
