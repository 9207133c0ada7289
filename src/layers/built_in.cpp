// A direct call of a built-in layer, as from a user's layer or a test: it runs the layer's own small graph on
// the caller's tensors. The values that those do not cover are the layer's scratch.
#include <algorithm>
#include <utility>

#include "graph/differentiate.hpp"
#include "graph/frame.hpp"
#include "hotloop/error.hpp"
#include "layers/lower.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// Both passes, with every gradient.
struct Passes {
  Passes(const Layer& layer, std::int64_t width) : graph(graph_of(layer, width)) {
    if (graph.is_traced) {  // The caller's input may be of either type.
      const graph::Value exact = std::exchange(graph.input, graph.declare({graph.types[graph.input].shape}));
      graph.nodes.insert(graph.nodes.begin(),
                         {graph::Convert{graph.types[exact].dtype}, {graph.input}, {exact}});
    }
    graph.output = graph::rounded({graph, graph.output}).value;
    forward_nodes = graph.nodes.size();
    upstream = graph.declare(graph.types[graph.output]);
    graph::Values wanted = graph.parameters;
    wanted.push_back(graph.input);
    gradients = graph::differentiate(graph, graph.output, upstream, wanted);

    std::vector<bool> is_given(graph.types.size());
    for (const graph::Value value : gradients) is_given[value] = true;
    is_given[0] = is_given[graph.output] = true;
    for (const graph::Node& node : graph.nodes) {
      if (node.as<graph::Gradient<graph::Lookup>>() !=
          nullptr)  // An Embedding asks its callers for no scratch.
        is_given[node.outputs.back()] = true;
      std::ranges::copy_if(node.outputs, std::back_inserter(scratch),
                           [&](graph::Value value) { return !is_given[value]; });
    }
  }

  [[nodiscard]] std::vector<ScratchSpec> scratch_specs() const {
    std::vector<ScratchSpec> specs;
    for (const graph::Type& type : graph.types_of(scratch)) {
      const auto row_axes = std::ranges::count(type.shape, kRows);
      if (row_axes > 1) throw ShapeError("a layer that pairs each row with every other runs only in a model");
      specs.push_back({graph::count_of(type.shape), type.dtype, row_axes == 1});
    }
    return specs;
  }

  [[nodiscard]] graph::Frame frame(const LayerContext& context, const Tensor& input,
                                   const Tensor& output) const {
    graph::Frame result(graph);
    result.bind_parameters(graph, context.parameters, context.exact_parameters);
    result.tensors[graph.input] = input;
    result.tensors[graph.output] = output;
    for (std::size_t i = 0; i < scratch.size(); ++i)
      result.tensors[scratch[i]] =
          context.scratch[i].reshape(graph::with_rows(graph.types[scratch[i]].shape, input.size(0)));
    result.precision = context.precision;
    result.training = context.training;
    result.noise = context.noise;
    return result;
  }

  graph::Graph graph;
  std::size_t forward_nodes = 0;
  graph::Value upstream = 0;
  graph::Values gradients;  ///< Of the parameters, then of the input.
  graph::Values scratch;
};

/// The width that a call's input must have. Throws unless it is a matrix of floats.
std::int64_t width_for(const Layer& layer, const std::string& operation, const Tensor& input) {
  require_float(operation, input);
  if (input.rank() != 2)
    throw ShapeError(text(operation, ": the input must be [rows, width], but is ", to_string(input.shape())));
  return layer.input_width().value_or(input.size(1));
}

/// Throws unless the tensors are those that the layer asked for.
class Checker {
 public:
  Checker(const Layer& layer, const char* pass, const LayerContext& context, const Tensor& input,
          const Tensor& output)
      : operation_(text(layer.name(), " ", pass)),
        specs_(layer.parameters()),
        input_(input),
        width_(width_for(layer, operation_, input)),
        passes_(layer, width_),
        outputs_(passes_.graph.width(passes_.graph.output)) {
    const bool exact = layer.wants_exact_input() && input.dtype() == DType::F32 && is_float(output.dtype());
    dtype_ = exact ? output.dtype() : input.dtype();
    like_input("input", input);
    like_output("output", output);
    parameters("parameter", context.parameters, dtype_);
    if (!context.exact_parameters.empty())
      parameters("exact parameter", context.exact_parameters, DType::F32);

    const std::vector<ScratchSpec> scratch = passes_.scratch_specs();
    require_count("scratch tensor", context.scratch, scratch.size());
    for (std::size_t i = 0; i < scratch.size(); ++i) {
      require_packed(operation_, "scratch", context.scratch[i],
                     {scratch[i].per_row ? input.size(0) : 1, scratch[i].width},
                     scratch[i].dtype.value_or(dtype_), input.device());
    }
  }

  [[nodiscard]] const Passes& passes() const { return passes_; }

  void like_input(std::string_view role, const Tensor& tensor) const {
    require_packed(operation_, role, tensor, {input_.size(0), width_}, input_.dtype(), input_.device());
  }
  void like_output(std::string_view role, const Tensor& tensor) const {
    require_packed(operation_, role, tensor, {input_.size(0), outputs_}, dtype_, input_.device());
  }

  void parameters(std::string_view role, const std::vector<Tensor>& tensors, DType dtype) const {
    require_count(role, tensors, specs_.size());
    for (std::size_t i = 0; i < specs_.size(); ++i) {
      require_packed(operation_, text(specs_[i].name, " ", role), tensors[i], specs_[i].shape, dtype,
                     input_.device());
    }
  }

 private:
  void require_count(std::string_view role, const std::vector<Tensor>& tensors, std::size_t count) const {
    if (tensors.size() != count)
      throw ValueError(text(operation_, ": needs ", count, " ", role, "s, but got ", tensors.size()));
  }

  std::string operation_;
  std::vector<ParameterSpec> specs_;
  const Tensor& input_;
  std::int64_t width_;
  Passes passes_;
  std::int64_t outputs_;
  DType dtype_ = DType::F32;
};

}  // namespace

std::vector<ScratchSpec> detail::BuiltIn::scratch(std::int64_t input_width) const {
  return Passes(*this, this->input_width().value_or(input_width)).scratch_specs();
}

void detail::BuiltIn::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  const Checker check(*this, "forward", context, input, output);
  const Passes& passes = check.passes();
  graph::run(std::span(passes.graph.nodes).first(passes.forward_nodes), passes.frame(context, input, output));
}

void detail::BuiltIn::backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                               const Tensor& output_gradient, const Tensor& input_gradient) const {
  const Checker check(*this, "backward", context, input, output);
  check.like_output("output gradient", output_gradient);
  if (input_gradient.defined()) check.like_input("input gradient", input_gradient);
  if (!context.gradients.empty()) check.parameters("gradient", context.gradients, DType::F32);

  const Passes& passes = check.passes();
  graph::Frame frame = passes.frame(context, input, output);
  frame.tensors[passes.upstream] = output_gradient;
  for (std::size_t i = 0; i < context.gradients.size(); ++i)
    frame.tensors[passes.gradients[i]] = context.gradients[i];
  frame.tensors[passes.gradients.back()] = input_gradient;
  graph::run(std::span(passes.graph.nodes).subspan(passes.forward_nodes), frame);
}

}  // namespace hl
