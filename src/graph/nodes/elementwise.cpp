#include "graph/differentiate.hpp"
#include "graph/frame.hpp"
#include "kernels/ops.hpp"

namespace hl::detail::graph {

Types Add::types(const Types& inputs) { return {inputs[0]}; }
void Add::run(const Call& call) {
  ops::arithmetic(math::Add{}, call.input(0), call.input(1), call.output(0));
}

void Add::reverse(Reverse& rule) {
  rule.pass_on(0, rule.upstream());
  rule.pass_on(1, rule.upstream());
}

Types Widen::types(const Types& inputs) { return {{inputs[0].shape, DType::F32}}; }
void Widen::run(const Call& call) { ops::copy(call.input(0), call.output(0)); }

Types Activate::types(const Types& inputs) { return {inputs[0]}; }
void Activate::run(const Call& call) const { ops::activate(function, call.input(0), call.output(0)); }

void Activate::reverse(Reverse& rule) const {
  // Where the output will do, the input need not be kept, or even made.
  const Value x = derivative_from_output(function) ? rule.result() : rule.input(0);
  rule.emit(0, ActivationGradient{function}, {x, rule.result(), rule.upstream()});
}

void ActivationGradient::run(const Call& call) const {
  ops::activation_backward(function, call.input(0), call.input(1), call.input(2), call.output(0),
                           call.output(1));
}

}  // namespace hl::detail::graph
