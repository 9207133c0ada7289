#include "graph/term.hpp"

#include <algorithm>
#include <utility>

#include "tensor/text.hpp"

namespace hl::detail::graph {

Term make(Operation operation, const Terms& inputs) {
  const auto known = std::ranges::find_if(inputs, &Term::is_value);
  if (known == inputs.end()) throw Error("a formula has a step on numbers alone");
  Graph& graph = *known->graph;
  Values values;
  for (const Term& input : inputs)
    values.push_back(input.is_value() ? input.value : filled(graph, {}, input.number).value);
  return {graph, graph.apply(std::move(operation), std::move(values))};
}

Term filled(Graph& graph, Shape shape, float number) {
  return {graph, graph.apply(Constant{number, std::move(shape)}, {})};
}

Term converted(const Term& x, std::optional<DType> dtype) {
  return x.dtype() == dtype ? x : make(Convert{dtype}, {x});
}

Term reshaped(const Term& x, const Shape& shape) {
  return x.shape() == shape ? x : make(Reshape{shape}, {x});
}

Term conformed(Term x, const Shape& shape) {
  for (int axis = -x.rank(); axis < 0; ++axis) {
    const bool is_single = -axis > std::ssize(shape) || shape.end()[axis] == 1;
    if (is_single && x.shape()[x.rank() + axis] != 1) x = reduced(Reduction::Sum, x, axis);
  }
  const Shape left = x.shape();
  if (left.size() > shape.size()) x = reshaped(x, {left.end() - std::ssize(shape), left.end()});
  return x.shape() == shape ? x : make(Elementwise{math::Step::Copy, shape}, {x});
}

Term reduced(Reduction reduction, const Term& x, int axis) {
  return make(Reduce{reduction, axis < 0 ? axis + x.rank() : axis}, {x});
}

Term joined(const Terms& parts, int axis) {
  Concat concat{axis < 0 ? axis + parts[0].rank() : axis, {}, 0};
  for (const Term& part : parts) {
    concat.offsets.push_back(concat.length);
    concat.length = checked_count("concat", {concat.length + part.shape()[concat.axis]});
  }
  return make(concat, parts);
}

Term sum_of(const Term& a, const Term& b) {
  if (!a.is_value() || !b.is_value()) return a.is_value() ? a : b;
  return a.shape() == b.shape() && a.dtype() == b.dtype() ? make(Add{}, {a, b}) : a + b;
}

Term shift_of(const Term& x, int axis) {
  const Term largest = make(Convert{DType::F32, /*stops_gradient=*/true}, {reduced(Reduction::Max, x, axis)});
  return selected(is_less(magnitude(largest), math::infinity()), largest, 0.0F);
}

Term softmax_of(const Term& x, int axis) {
  const Term powers = exponential(x - shift_of(x, axis));
  return powers / reduced(Reduction::Sum, powers, axis);
}

Term log_softmax_of(const Term& x, int axis) {
  const Term shifted = x - shift_of(x, axis);
  return shifted - logarithm(reduced(Reduction::Sum, exponential(shifted), axis));
}

Term value_of(const AnyActivation& activation, const Term& x) {
  Term y;
  visit_built_in(activation, [&](const auto& function) { y = function.value(x); });
  return y;
}

Term slope_of(const AnyActivation& activation, const Term& x, const Term& y) {
  Term slope;
  visit_built_in(activation, [&](const auto& function) { slope = function.derivative(x, y); });
  return slope;
}

Site::Site(Graph& graph, Node node, bool is_final)
    : graph_(graph),
      node_(std::move(node)),
      is_final_(is_final),
      outer_(std::exchange(graph.origin, node_.origin)) {}

Term Site::again(std::size_t i, const Term& replacement) const {
  Values inputs = node_.inputs;
  inputs[i] = replacement.value;
  if (inputs.size() > 2) inputs.pop_back();
  return {graph_, graph_.apply(node_.operation, inputs)};
}

void Site::refuse() const {
  throw ValueError(
      text("a derivative cannot be taken through ", node_.origin ? node_.origin->layer->name() : "a layer"));
}

void expand_nodes(Graph& graph, const std::function<Term(const Site&)>& expand) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const std::size_t first = graph.nodes.size();
    const Term made = expand(Site(graph, node));
    if (made.is_value()) {
      const Value result = node.outputs[0];
      node = {Convert{graph.types[result].dtype}, {made.value}, {result}, node.origin, node.is_backward};
    }
    for (std::size_t i = first; i < graph.nodes.size(); ++i) graph.nodes[i].is_backward = node.is_backward;
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace hl::detail::graph
