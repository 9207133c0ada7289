#include "graph/frame.hpp"

namespace hl::detail::graph {
namespace {

/// For a node whose first `inputs` inputs are x and the parameters.
LayerContext context_of(const Call& call, std::size_t inputs) {
  LayerContext context{
      .precision = call.frame().precision, .training = call.training(), .noise = call.noise()};
  for (std::size_t i = 1; i < inputs; ++i) {
    context.parameters.push_back(call.input(i));
    if (call.exact(i).dtype() == DType::F32) context.exact_parameters.push_back(call.exact(i));
  }
  return context;
}

}  // namespace

Types Opaque::types(const Types& inputs) const {
  const std::int64_t width = batch_width(inputs[0].shape);
  Types result{{{kRows, layer->output_width(width)}}};
  for (const ScratchSpec& spec : layer->scratch(width))
    result.push_back({{spec.per_row ? kRows : 1, spec.width}, spec.dtype});
  return result;
}

void Opaque::run(const Call& call) const {
  LayerContext context = context_of(call, call.node().inputs.size());
  for (std::size_t i = 1; i < call.node().outputs.size(); ++i) context.scratch.push_back(call.output(i));
  layer->forward(context, call.input(0), call.output(0));
}

void Opaque::run_gradient(const Call& call) const {
  const std::size_t inputs = call.node().outputs.size();
  LayerContext context = context_of(call, inputs);
  for (std::size_t i = 1; inputs + i + 1 < call.node().inputs.size(); ++i)
    context.scratch.push_back(call.saved(i));
  for (std::size_t i = 1; call.output(i).defined(); ++i) context.gradients.push_back(call.output(i));
  layer->backward(context, call.input(0), call.saved(0), call.upstream(), call.output(0));
}

}  // namespace hl::detail::graph
