// Builds a graph again, node by node. A value's type may change on the way, but only from fp32 to that of the
// pass, which every node takes.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "graph/passes.hpp"
#include "graph/term.hpp"

namespace hl::detail::graph {
namespace {

void remove_unused(Graph& graph) {
  const std::vector<bool> is_needed = graph.leading_to({graph.output});
  std::erase_if(graph.nodes, [&](const Node& node) { return !is_needed[node.outputs[0]]; });
}

bool are_alike(const Operation& a, const Operation& b) {
  return std::visit(
      [&]<class Kind>(const Kind& kind) {
        if constexpr (std::equality_comparable<Kind>)
          return std::holds_alternative<Kind>(b) && kind == std::get<Kind>(b);
        return false;
      },
      a);
}

bool is_read_exactly(const Graph& graph, Value value) {
  return value == graph.output || std::ranges::any_of(graph.nodes, [&](const Node& node) {
           if (std::ranges::count(node.inputs, value) == 0) return false;
           if (node.as<Reshape>() != nullptr) return is_read_exactly(graph, node.outputs[0]);
           const auto* convert = node.as<Convert>();
           return convert == nullptr || convert->dtype.has_value();
         });
}

class Simplifier {
 public:
  explicit Simplifier(Graph& graph) : graph_(graph), uses_(graph.uses()), renamed_(graph.types.size()) {
    std::iota(renamed_.begin(), renamed_.end(), 0);
    for (const Node& node : std::exchange(graph.nodes, {})) {
      const Site site(graph, node);
      Values inputs;
      for (const Value value : node.inputs) inputs.push_back(renamed_[value]);
      renamed_[node.outputs[0]] = rebuilt(node, inputs);
    }
    graph.output = renamed_[graph.output];
  }

 private:
  Value rebuilt(const Node& node, const Values& inputs) {
    if (const auto* convert = node.as<Convert>())
      return convert->stops_gradient ? add(*convert, inputs) : in_type(inputs[0], convert->dtype);
    if (const auto* reshape = node.as<Reshape>()) {
      const Value source = made_by<Reshape>(inputs[0]) != nullptr ? maker(inputs[0]).inputs[0] : inputs[0];
      return graph_.types[source].shape == reshape->shape ? source : add(*reshape, {source});
    }
    if (const auto* product = node.as<Product>()) return with_transposes(*product, inputs);
    const auto* elementwise = node.as<Elementwise>();
    if (node.as<Add>() != nullptr || (elementwise != nullptr && elementwise->step == math::Step::Add))
      return sum(node, inputs);
    return add(node.operation, inputs);
  }

  /// What was widened to give the value; or else the value itself.
  [[nodiscard]] Value unwidened(Value value) const {
    const auto* convert = made_by<Convert>(value);
    return convert != nullptr && *convert == Convert{DType::F32} ? maker(value).inputs[0] : value;
  }

  Value in_type(Value value, std::optional<DType> dtype) {
    if (graph_.types[value].dtype != dtype) value = unwidened(value);
    return graph_.types[value].dtype == dtype ? value : add(Convert{dtype}, {value});
  }

  Value with_transposes(Product product, Values inputs) {
    for (const std::size_t i : {0U, 1U}) {
      const auto* convert = made_by<Convert>(inputs[i]);
      const Value source =
          convert != nullptr && !convert->stops_gradient ? maker(inputs[i]).inputs[0] : inputs[i];
      if (made_by<Transpose>(source) == nullptr || graph_.types[source].shape.size() != 2) continue;
      inputs[i] = in_type(maker(source).inputs[0], std::nullopt);
      bool& transposes = i == 0 ? product.transposes_a : product.transposes_b;
      transposes = !transposes;
    }
    return add(product, inputs);
  }

  Value sum(const Node& node, const Values& inputs) {
    for (const std::size_t i : {0U, 1U}) {
      const Value bias = unwidened(inputs[1 - i]);
      const auto* product = made_by<Product>(inputs[i]);
      if (product == nullptr || uses_[node.inputs[i]] > 1 || !is_parameter(bias)) continue;
      const Node& first = maker(inputs[i]);
      if (first.inputs.size() == 2 && first.is_frozen() == node.is_frozen() &&
          graph_.types[bias].shape == Shape{graph_.types[inputs[i]].shape.back()})
        return add(*product, {first.inputs[0], first.inputs[1], bias});
    }
    const auto is_activation = [&](Value value) {
      return !graph_.types[value].dtype && !is_parameter(value) &&
             graph_.types[value].shape == graph_.types[node.outputs[0]].shape;
    };
    // As in a Residual, the earlier value comes first.
    if (std::ranges::all_of(inputs, is_activation))
      return add(Add{}, {std::ranges::min(inputs), std::ranges::max(inputs)});
    return add(Elementwise{math::Step::Add}, inputs);
  }

  /// Adds a node, unless there is one like it.
  Value add(Operation operation, const Values& inputs) {
    Values& candidates = by_inputs_[inputs];
    const bool is_frozen = graph_.origin && graph_.origin->is_frozen;
    for (const Value value : candidates) {
      if (maker(value).is_frozen() == is_frozen && are_alike(maker(value).operation, operation)) return value;
    }
    const Value value = candidates.emplace_back(graph_.apply(std::move(operation), inputs));
    makers_[value] = graph_.nodes.size() - 1;
    return value;
  }

  [[nodiscard]] bool is_parameter(Value value) const {
    return std::ranges::count(graph_.parameters, value) > 0;
  }
  [[nodiscard]] const Node& maker(Value value) const { return graph_.nodes[makers_.at(value)]; }
  template <class Kind>
  [[nodiscard]] const Kind* made_by(Value value) const {
    return makers_.contains(value) ? maker(value).as<Kind>() : nullptr;
  }

  Graph& graph_;
  std::vector<int> uses_;  ///< These two are by the former values.
  Values renamed_;
  std::map<Value, std::size_t> makers_;
  std::map<Values, Values> by_inputs_;
};

}  // namespace

void simplify(Graph& graph) {
  remove_unused(graph);
  static_cast<void>(Simplifier(graph));
  remove_unused(graph);
  if (graph.nodes.empty())
    graph.output = graph.apply(Convert{graph.types[graph.output].dtype}, {graph.output});
}

void narrow_input(Graph& graph) {
  if (is_read_exactly(graph, graph.input)) return;
  graph.types[graph.input].dtype.reset();
  simplify(graph);
}

}  // namespace hl::detail::graph
