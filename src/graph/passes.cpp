#include "graph/passes.hpp"

#include <algorithm>

#include "kernels/jobs.hpp"

namespace hl::detail::graph {
namespace {

/// Offers `merge(maker, node)` each node with the maker of its first input. Those that it takes are removed.
template <class Merge>
void merge_into_makers(Graph& graph, Merge merge) {
  std::vector<Node*> makers(graph.types.size());
  for (Node& node : graph.nodes) {
    Node* maker = node.inputs.empty() ? nullptr : makers[node.inputs[0]];
    if (maker != nullptr && merge(*maker, node)) node.outputs.clear();
    if (!node.outputs.empty()) makers[node.outputs[0]] = &node;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
}

}  // namespace

Value widened_output(Graph& graph, DType compute_type) {
  if (graph.types[graph.output].dtype.value_or(compute_type) == DType::F32) return graph.output;
  if (graph.nodes.back().as<Product>() == nullptr) return graph.apply(Convert{DType::F32}, {graph.output});
  graph.types[graph.output].dtype = DType::F32;
  return graph.output;
}

void widen_products(Graph& graph) {
  std::vector<int> other_uses = graph.uses();
  for (const Node& node : graph.nodes) {
    if (node.as<Elementwise>() == nullptr && node.as<Reduce>() == nullptr && node.as<Convert>() == nullptr)
      continue;
    for (const Value value : node.inputs) --other_uses[value];
  }
  for (const Node& node : graph.nodes) {
    if (node.as<Product>() != nullptr && !node.is_backward && other_uses[node.outputs[0]] == 0)
      graph.types[node.outputs[0]].dtype = DType::F32;
  }
}

void fuse_relus(Graph& graph) {
  const std::vector<int> uses = graph.uses();
  std::vector<bool*> flags(graph.types.size());  // Of the nodes that could apply a ReLU to each value.
  merge_into_makers(graph, [&](Node& maker, Node& node) {
    const Value x = node.inputs[0];
    if (uses[x] > 1) return false;
    if (auto* product = std::get_if<Product>(&maker.operation)) flags[x] = &product->relu;
    if (auto* own = std::get_if<Convolution>(&maker.operation);
        own != nullptr && own->gives == Convolution::Features)
      flags[x] = &own->relu;
    if (node.as<Reshape>() != nullptr) flags[node.outputs[0]] = flags[x];
    const auto* activate = node.as<Activate>();
    if (flags[x] == nullptr || activate == nullptr || !std::holds_alternative<math::ReLU>(activate->function))
      return false;
    *flags[x] = true;
    maker.outputs[0] = node.outputs[0];
    return true;
  });
}

void fuse_head(Graph& graph) {
  std::vector<Node>& nodes = graph.nodes;
  const auto loss = std::ranges::find_if(nodes, [](const Node& node) { return node.as<Loss>() != nullptr; });
  const auto last = loss - 1;
  const std::optional<PlainLoss> function = narrowed_to<PlainLoss>(loss->as<Loss>()->function);
  const auto* product = last->as<Product>();
  if (product == nullptr || *product != Product{.transposes_b = true} || !function ||
      loss->outputs.size() > Loss::RowWeights)
    return;
  const Value hidden = last->inputs[0];
  if (!Head::serves(graph.width(hidden), graph.width(last->outputs[0])) || graph.width(last->inputs[1]) != 0)
    return;

  const Value slopes = loss->outputs[Loss::Slopes];
  const auto back = std::find_if(loss, nodes.end(), [&](const Node& node) {
    return node.as<Product>() != nullptr && node.inputs == Values{slopes, last->inputs[1]};
  });
  if (nodes.end() - back < 2) return;
  const Node& through = back[1];
  const auto* gradient = through.as<ActivationGradient>();
  if (gradient == nullptr || through.inputs != Values{hidden, hidden, back->outputs[0]}) return;
  const std::optional<PlainActivation> activation = narrowed_to<PlainActivation>(gradient->function);
  if (!activation) return;

  last->operation = LossHead{*function, *activation};
  last->inputs.resize(3);
  last->inputs.push_back(loss->inputs[1]);
  last->outputs = {loss->outputs[Loss::RowLosses], slopes, through.outputs[0]};
  nodes.erase(back, back + 2);
  nodes.erase(loss);
}

void fuse_bias_gradients(Graph& graph) {
  merge_into_makers(graph, [](Node& maker, const Node& node) {
    if (maker.as<ActivationGradient>() == nullptr || node.as<ColumnSums>() == nullptr ||
        maker.outputs.size() > 1)
      return false;
    maker.outputs.push_back(node.outputs[0]);
    return true;
  });
}

void reuse_upstream_gradients(Graph& graph) {
  const std::vector<int> uses = graph.uses();
  std::vector<bool> is_alone(graph.types.size());  // No other node reads its memory.
  for (Value value = 0; value < is_alone.size(); ++value) is_alone[value] = uses[value] == 1;
  Values renamed(graph.types.size());
  for (Node& node : graph.nodes) {
    if (node.may_share_memory() && !is_alone[node.inputs[0]]) is_alone[node.outputs[0]] = false;
    const bool reuses = node.as<ActivationGradient>() != nullptr && is_alone[node.inputs[2]] &&
                        uses[node.outputs[0]] > 0;  // One that no node reads is a result, known by its value.
    for (Value& value : node.inputs) value = renamed[value] != 0 ? renamed[value] : value;
    if (reuses) node.outputs[0] = renamed[node.outputs[0]] = node.inputs[2];
  }
}

void delay_weight_gradients(Graph& graph) {
  // The gradient of a Product's second input comes just before that of its first.
  for (auto node = graph.nodes.begin(); graph.nodes.end() - node >= 2; ++node) {
    const auto is_backward_product = [](const Node& own) {
      return own.is_backward && own.as<Product>() != nullptr;
    };
    if (is_backward_product(node[0]) && is_backward_product(node[1]) && node[0].origin == node[1].origin) {
      std::swap(node[0], node[1]);
      ++node;
    }
  }
  // That of a grid's points reads the table.
  std::ranges::stable_partition(graph.nodes,
                                [](const Node& node) { return node.as<GridGradient>() == nullptr; });
}

}  // namespace hl::detail::graph
