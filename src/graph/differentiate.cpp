#include "graph/differentiate.hpp"

#include <algorithm>

#include "hotloop/error.hpp"

namespace hl::detail::graph {
namespace {

/// Goes through the nodes from the last, and adds up the gradient of each value that follows a wanted one.
class Reverse {
 public:
  Reverse(Graph& graph, Value result, Value seed, const Values& wanted, bool is_final)
      : graph_(graph),
        is_wanted_(graph.following(wanted)),
        is_parameter_(graph.types.size()),
        gradients_(graph.types.size()) {
    for (const Value value : graph.parameters) is_parameter_[value] = true;
    if (is_wanted_[result]) gradients_[result] = seed;
    for (std::size_t i = graph.nodes.size(); i-- > 0;) {
      const Node& node = graph.nodes[i];
      if (std::ranges::any_of(node.inputs, [&](Value input) { return wants(node, input); }))
        go_back(Site(graph, node, is_final));
    }
  }

  /// 0 if there is none.
  [[nodiscard]] Value gradient(Value of) const { return gradients_[of]; }
  [[nodiscard]] Type gradient_type(Value of) const {
    return {graph_.types[of].shape, is_parameter_[of] ? DType::F32 : graph_.types[of].dtype};
  }

 private:
  [[nodiscard]] bool wants(const Node& node, Value input) const {
    if (!is_wanted_[input] || (is_parameter_[input] && node.is_frozen())) return false;
    // A running statistic follows the last of a layer's calls, whether or not a gradient reaches that.
    const bool is_tracked = is_parameter_[input] && std::ranges::count(graph_.tracked, input) > 0;
    return is_tracked ? gradients_[input] == 0 : gradients_[node.outputs[0]] != 0;
  }

  void go_back(const Site& site) {
    const Node& node = site.node();
    const Term upstream(graph_, gradients_[node.outputs[0]]);
    std::visit(
        [&]<class Kind>(const Kind& kind) {
          if constexpr (requires { &Kind::reverse; }) {
            // What the next layer down needs comes last, so that the rest can be queued beside it.
            for (std::size_t i = node.inputs.size(); i-- > 0;) {
              const Value first_new = graph_.types.size();
              if (wants(node, node.inputs[i]))
                pass_on(node.inputs[i], kind.reverse(site, i, upstream), first_new);
            }
          } else if constexpr (requires { &Kind::run_gradient; }) {
            site.is_final() ? emit_all(node, Gradient<Kind>{kind}) : site.refuse();
          } else if (!node.inputs.empty()) {
            site.refuse();
          }
        },
        node.operation);
  }

  /// The rule of the kinds that have `run_gradient`.
  void emit_all(const Node& node, Operation operation) {
    Values inputs = node.inputs;
    inputs.insert(inputs.end(), node.outputs.begin(), node.outputs.end());
    const Type result = graph_.types[node.outputs[0]];
    const Value upstream = gradients_[node.outputs[0]];
    inputs.push_back(upstream != 0 ? upstream
                                   : converted(filled(graph_, result.shape, 0.0F), result.dtype).value);
    // A Layer writes the gradients of all its parameters or of none.
    const bool all_parameters =
        node.as<Opaque>() != nullptr && std::ranges::any_of(node.inputs, [&](Value value) {
          return is_parameter_[value] && wants(node, value);
        });
    Values gradients;
    for (const Value value : node.inputs)
      gradients.push_back(wants(node, value) || (all_parameters && is_parameter_[value])
                              ? graph_.declare(gradient_type(value))
                              : 0);
    graph_.nodes.push_back({std::move(operation), std::move(inputs), gradients, node.origin});
    if (node.as<Lookup>() != nullptr)
      graph_.nodes.back().outputs.push_back(
          graph_.declare(Lookup::gradient_memory(graph_.types_of(gradients))));
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (wants(node, node.inputs[i])) pass_on(node.inputs[i], {graph_, gradients[i]}, graph_.types.size());
    }
  }

  /// Values from `first_new` on were made for this alone.
  void pass_on(Value to, const Term& part, Value first_new) {
    if (!part.is_value()) return;
    const Type type = gradient_type(to);
    const Term shaped = conformed(part, type.shape);
    const Node& last = graph_.nodes.back();
    const bool writes_either_type = last.as<Product>() != nullptr || last.as<Convolution>() != nullptr;
    if (is_parameter_[to] && shaped.value >= first_new && shaped.value == last.outputs[0] &&
        writes_either_type)
      graph_.types[shaped.value].dtype = DType::F32;
    gradients_[to] = sum_of(converted(shaped, type.dtype), {graph_, gradients_[to]}).value;
  }

  Graph& graph_;
  std::vector<bool> is_wanted_;  ///< By value: it is wanted, or depends on one that is.
  std::vector<bool> is_parameter_;
  Values gradients_;
};

/// Replaces the nodes between x and y that have no rules of their own by primitives.
void expand_between(const Term& x, const Term& y) {
  Graph& graph = *x.graph;
  graph.has_derivatives = true;
  const std::vector<bool> follows = graph.following({x.value});
  const std::vector<bool> leads = graph.leading_to({y.value});
  expand_nodes(graph, [&](const Site& site) {
    const Value result = site.result().value;
    if (!follows[result] || !leads[result] || result == x.value) return Term();
    return std::visit(
        [&](const auto& kind) -> Term {
          if constexpr (requires { kind.expand(site); }) return kind.expand(site);
          return {};
        },
        site.node().operation);
  });
}

Term like(const Term& derivative, const Term& of) {
  return converted(
      derivative.is_value() ? conformed(derivative, of.shape()) : filled(*of.graph, of.shape(), 0.0F),
      of.dtype());
}

}  // namespace

Values differentiate(Graph& graph, Value result, Value seed, const Values& wanted) {
  const std::size_t forward_nodes = graph.nodes.size();
  const Reverse reverse(graph, result, seed, wanted, /*is_final=*/true);
  std::vector<int> uses = graph.uses();
  ++uses[seed];
  for (const Value value : wanted) ++uses[reverse.gradient(value)];
  Values gradients;
  for (const Value value : wanted) {
    const Type type = reverse.gradient_type(value);
    const Value own = reverse.gradient(value);
    gradients.push_back(own == 0         ? converted(filled(graph, type.shape, 0.0F), type.dtype).value
                        : uses[own] == 1 ? own
                                         : graph.apply(Convert{type.dtype}, {own}));
  }
  for (std::size_t i = forward_nodes; i < graph.nodes.size(); ++i) graph.nodes[i].is_backward = true;
  return gradients;
}

std::vector<bool> reached_parameters(Graph graph) {
  const Value seed = graph.declare(graph.types[graph.output]);
  const Reverse reverse(graph, graph.output, seed, graph.parameters, /*is_final=*/true);
  std::vector<bool> reached;
  for (const Value value : graph.parameters) reached.push_back(reverse.gradient(value) != 0);
  return reached;
}

Term gradient_of(const Term& x, const Term& y, const Term& upstream) {
  expand_between(x, y);
  const Reverse reverse(*x.graph, y.value, like(upstream, y).value, {x.value}, /*is_final=*/false);
  const Term gradient(*x.graph, reverse.gradient(x.value));
  return gradient.is_value() ? gradient : like({}, x);
}

Term tangent_of(const Term& y, const Term& x, const Term& direction) {
  expand_between(x, y);
  Graph& graph = *x.graph;
  const std::size_t nodes = graph.nodes.size();
  const std::vector<bool> leads = graph.leading_to({y.value});
  Terms tangents(graph.types.size());
  tangents[x.value] = like(direction, x);
  for (std::size_t n = 0; n < nodes; ++n) {
    const Value result = graph.nodes[n].outputs[0];
    if (!leads[result] || result == x.value) continue;
    const Site site(graph, graph.nodes[n]);
    Term total;
    for (std::size_t i = 0; i < site.node().inputs.size(); ++i) {
      const Term& tangent = tangents[site.node().inputs[i]];
      if (!tangent.is_value()) continue;
      std::visit(
          [&]<class Kind>(const Kind& kind) {
            if constexpr (requires { &Kind::forward; }) {
              total = sum_of(total, kind.forward(site, i, tangent));
            } else {
              site.refuse();
            }
          },
          site.node().operation);
    }
    if (total.is_value()) tangents[result] = like(total, site.result());
  }
  return like(tangents[y.value], y);
}

}  // namespace hl::detail::graph
