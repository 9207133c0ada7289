// An elementwise node waits, with the others of its shape, until a node of another sort reads one of them.
#include <algorithm>
#include <map>
#include <utility>

#include "graph/passes.hpp"
#include "graph/term.hpp"

namespace hl::detail::graph {
namespace {

/// An activation in fp32 stands among elementwise nodes. Others follow a product, and have tuned kernels.
Term expanded_activation(const Site& site) {
  const Node& node = site.node();
  if (node.outputs.size() > 1 || node.outputs[0] == 0 || site.result().dtype() != DType::F32) return {};
  if (const auto* activate = node.as<Activate>()) return value_of(activate->function, site.input(0));
  const auto* gradient = node.as<ActivationGradient>();
  const Term slope =
      gradient != nullptr ? slope_of(gradient->function, site.input(0), site.input(1)) : Term();
  return slope.is_value() ? site.input(2) * slope : Term();
}

/// The gradient of a value that was split is a sum of parts among zeros. One Concat lays them side by side.
void join_concats(Graph& graph, const std::vector<int>& uses) {
  std::map<Value, const Node*> concats;
  for (Node& node : graph.nodes) {
    const auto is_part = [&](Value value) { return concats.contains(value) && uses[value] == 1; };
    if (node.as<Add>() != nullptr && std::ranges::all_of(node.inputs, is_part)) {
      Concat joined{concats.at(node.inputs[0])->as<Concat>()->axis, {}, 0};
      std::multimap<std::int64_t, Value> parts;
      bool fit = true;
      for (const Value value : node.inputs) {
        const Node& own = *concats.at(value);
        fit = fit && own.as<Concat>()->axis == joined.axis;
        for (std::size_t i = 0; i < own.inputs.size(); ++i)
          parts.emplace(own.as<Concat>()->offsets[i], own.inputs[i]);
      }
      Values inputs;
      for (const auto& [offset, value] : parts) {
        fit = fit && offset >= joined.length;
        joined.offsets.push_back(offset);
        joined.length = offset + graph.types[value].shape[joined.axis];
        inputs.push_back(value);
      }
      joined.length = graph.types[node.outputs[0]].shape[joined.axis];
      if (fit) node = {joined, inputs, node.outputs, node.origin, node.is_backward};
    }
    if (node.as<Concat>() != nullptr) concats[node.outputs[0]] = &node;
  }
}

/// Moves each conversion of an elementwise result to just after it, where the two are sure to be joined.
void hoist_conversions(Graph& graph) {
  for (auto node = graph.nodes.begin(); node != graph.nodes.end(); ++node) {
    if (node->as<Convert>() == nullptr) continue;
    const auto maker = std::find_if(std::make_reverse_iterator(node), graph.nodes.rend(),
                                    [&](const Node& own) { return own.outputs[0] == node->inputs[0]; });
    if (maker != graph.nodes.rend() && maker->as<Elementwise>() != nullptr)
      std::rotate(maker.base(), node, node + 1);
  }
}

class Fuser {
 public:
  Fuser(Graph& graph, const Values& results, DType compute_type)
      : graph_(graph), compute_type_(compute_type), uses_(graph.uses()) {
    for (const Value value : results) ++uses_[value];
    join_concats(graph, uses_);
    hoist_conversions(graph);
    for (Node& node : std::exchange(graph.nodes, {})) take(std::move(node));
    while (!waiting_.empty()) release(waiting_.begin()->first);
    std::erase_if(graph.nodes, [&, is_needed = needed(results)](const Node& node) {
      return is_helper(node) && !is_needed[node.outputs[0]];
    });
  }

 private:
  using Run = std::vector<Node>;

  /// Of the kinds whose readers may have taken over their work.
  static bool is_helper(const Node& node) {
    return node.as<Constant>() != nullptr || node.as<Slice>() != nullptr || node.as<Concat>() != nullptr;
  }

  [[nodiscard]] std::vector<bool> needed(const Values& wanted) const {
    Values results{graph_.output};
    results.insert(results.end(), wanted.begin(), wanted.end());
    for (const Node& node : graph_.nodes) {
      if (!is_helper(node)) results.insert(results.end(), node.inputs.begin(), node.inputs.end());
    }
    return graph_.leading_to(results);
  }

  void take(Node node) {
    if (const auto* slice = node.as<Slice>()) slices_[node.outputs[0]] = {node.inputs[0], *slice};
    if (const auto* constant = node.as<Constant>()) constants_[node.outputs[0]] = constant->number;
    const bool joins = is_elementwise(node);
    const Shape shape = graph_.types[node.outputs[0]].shape;
    for (const Value value : node.inputs) {
      if (is_waiting(value) && (!joins || graph_.types[value].shape != shape))
        release(graph_.types[value].shape);
    }
    if (!joins) return graph_.nodes.push_back(std::move(node));
    Run& run = waiting_[shape];
    run.push_back(node);
    if (fused(run)) return;
    run.pop_back();
    release(shape);
    waiting_[shape].push_back(std::move(node));
  }

  [[nodiscard]] bool is_elementwise(const Node& node) const {
    if (node.as<Convert>() == nullptr) return node.as<Elementwise>() != nullptr || node.as<Add>() != nullptr;
    // Otherwise it costs nothing.
    const auto dtype_of = [&](Value value) { return graph_.types[value].dtype.value_or(compute_type_); };
    const bool is_parameter = std::ranges::count(graph_.parameters, node.inputs[0]) > 0;
    return is_waiting(node.inputs[0]) ||
           (!is_parameter && dtype_of(node.inputs[0]) != dtype_of(node.outputs[0]));
  }

  [[nodiscard]] bool is_waiting(Value value) const {
    const auto run = waiting_.find(graph_.types[value].shape);
    return run != waiting_.end() &&
           std::ranges::any_of(run->second, [&](const Node& node) { return node.outputs[0] == value; });
  }

  void release(const Shape& shape) {
    const Run run = std::move(waiting_.extract(shape).mapped());
    const bool has_kernel = run.size() == 1 && run[0].as<Elementwise>() == nullptr;
    const std::optional<Node> node = has_kernel ? run[0] : fused(run);
    if (node && !node->outputs.empty()) graph_.nodes.push_back(*node);
  }

  /// None if one formula cannot hold them.
  [[nodiscard]] std::optional<Node> fused(const Run& run) const {
    using formula::Line;
    constexpr int kMostLinesOfNode = 4;
    formula::Formula own{};
    Node result{{}, {}, {}, run.back().origin, run.back().is_backward};
    std::map<Value, math::u8> lines;
    std::map<Value, int> inner_uses;
    std::map<std::size_t, Slice> slices;
    for (const Node& node : run) {
      if (own.line_count + kMostLinesOfNode > formula::kMaxLines) return std::nullopt;
      const auto* elementwise = node.as<Elementwise>();
      Line line{Line::Compute,
                elementwise != nullptr      ? elementwise->step
                : node.as<Add>() != nullptr ? math::Step::Add
                                            : math::Step::Copy,
                {},
                0.0F};
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        const Value value = node.inputs[i];
        ++inner_uses[value];
        if (constants_.contains(value) && !lines.contains(value))
          lines[value] = own.add({Line::Constant, {}, {}, constants_.at(value)});
        if (!lines.contains(value)) {
          lines[value] = own.add({Line::Load, {}, {static_cast<math::u8>(own.input_count++)}, 0.0F});
          const auto part = slices_.find(value);
          if (part != slices_.end()) slices[result.inputs.size()] = part->second.second;
          result.inputs.push_back(part != slices_.end() ? part->second.first : value);
        }
        line.from[i] = lines[value];
      }
      lines[node.outputs[0]] = line.step == math::Step::Copy ? line.from[0] : own.add(line);
    }
    for (const Node& node : run) {
      const Value value = node.outputs[0];
      if (uses_[value] == inner_uses[value]) continue;
      if (own.input_count + own.result_count >= formula::kMaxOperands) return std::nullopt;
      own.results[own.result_count++] = lines[value];
      result.outputs.push_back(value);
    }
    result.operation = ElementwiseRun{std::make_shared<const formula::Formula>(own), slices};
    return result;
  }

  Graph& graph_;
  DType compute_type_;
  std::vector<int> uses_;
  std::map<Value, float> constants_;
  std::map<Value, std::pair<Value, Slice>> slices_;  ///< With what they are cut from.
  std::map<Shape, Run> waiting_;
};

}  // namespace

void fuse_elementwise(Graph& graph, const Values& results, DType compute_type) {
  expand_nodes(graph, expanded_activation);
  static_cast<void>(Fuser(graph, results, compute_type));
}

}  // namespace hl::detail::graph
