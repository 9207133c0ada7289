#include "graph/differentiate.hpp"

#include <algorithm>

#include "hotloop/error.hpp"

namespace hl::detail::graph {

Reverse::Reverse(Graph& graph, const Values& wanted)
    : graph_(graph),
      is_wanted_(graph.types.size()),
      is_parameter_(graph.types.size()),
      gradients_(graph.types.size()) {
  for (const Value value : graph.parameters) is_parameter_[value] = true;
  for (const Value value : wanted) is_wanted_[value] = true;
  for (const Node& node : graph.nodes) {
    is_wanted_[node.outputs[0]] =
        std::ranges::any_of(node.inputs, [&](Value value) -> bool { return is_wanted_[value]; });
  }
}

Value Reverse::declare_gradient(Value of) {
  const Type& type = graph_.types[of];
  return graph_.declare({type.shape, is_parameter_[of] ? DType::F32 : type.dtype});
}

void Reverse::pass_on(std::size_t i, Value gradient) {
  if (!wants(i)) return;
  Value& total = gradients_[input(i)];
  if (total != 0) {
    const Value sum = declare_gradient(input(i));
    graph_.nodes.push_back({Add{}, {gradient, total}, {sum}, node_.origin, true});
    gradient = sum;
  }
  total = gradient;
}

void Reverse::emit(std::size_t i, Operation operation, Values inputs) {
  if (!wants(i)) return;
  const Value gradient = declare_gradient(input(i));
  graph_.nodes.push_back({std::move(operation), std::move(inputs), {gradient}, node_.origin, true});
  pass_on(i, gradient);
}

void Reverse::emit_all(Operation operation) {
  Values inputs = node_.inputs;
  inputs.insert(inputs.end(), node_.outputs.begin(), node_.outputs.end());
  inputs.push_back(upstream());
  // A Layer writes the gradients of all its parameters or of none.
  const bool all_parameters =
      node_.as<Opaque>() != nullptr && std::ranges::any_of(node_.inputs, [&](Value value) {
        return is_parameter_[value] && is_wanted_[value];
      });
  Values gradients;
  for (const Value value : node_.inputs)
    gradients.push_back(
        is_wanted_[value] || (all_parameters && is_parameter_[value]) ? declare_gradient(value) : 0);
  graph_.nodes.push_back({std::move(operation), std::move(inputs), gradients, node_.origin, true});
  for (std::size_t i = 0; i < gradients.size(); ++i) pass_on(i, gradients[i]);
}

void Reverse::go_back(Node node) {
  node_ = std::move(node);
  if (upstream() == 0) return;
  std::visit(
      [&]<class Kind>(const Kind& kind) {
        if constexpr (requires { kind.reverse(*this); }) {
          kind.reverse(*this);
        } else if constexpr (requires { &Kind::run_gradient; }) {
          emit_all(Gradient<Kind>{kind});
        } else {
          throw Error("differentiate: a node has no derivative rule");
        }
      },
      node_.operation);
}

Values differentiate(Graph& graph, Value result, Value seed, const Values& wanted) {
  Reverse rule(graph, wanted);
  if (rule.is_wanted_[result]) rule.gradients_[result] = seed;
  for (std::size_t i = graph.nodes.size(); i-- > 0;) rule.go_back(graph.nodes[i]);
  Values gradients;
  for (const Value value : wanted) gradients.push_back(rule.gradients_[value]);
  return gradients;
}

}  // namespace hl::detail::graph
