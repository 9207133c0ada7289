// The backward pass, as more nodes of the same graph.
#pragma once

#include "graph/graph.hpp"

namespace hl::detail::graph {

/// Adds the nodes that take `seed`, the gradient of `result`, back to the `wanted` values. Returns a gradient
/// for each of those; that of a parameter is fp32.
[[nodiscard]] Values differentiate(Graph& graph, Value result, Value seed, const Values& wanted);

/// What a node's derivative rule works with. It names the node's inputs by their places.
class Reverse {
 public:
  [[nodiscard]] Value input(std::size_t i) const { return node_.inputs[i]; }
  [[nodiscard]] Value result() const { return node_.outputs[0]; }
  [[nodiscard]] Value upstream() const { return gradients_[result()]; }
  [[nodiscard]] bool wants(std::size_t i) const { return i < node_.inputs.size() && is_wanted_[input(i)]; }

  /// If input `i` wants a gradient, adds the node that makes it.
  void emit(std::size_t i, Operation operation, Values inputs);
  /// Likewise for a gradient that exists already.
  void pass_on(std::size_t i, Value gradient);

 private:
  friend Values differentiate(Graph& graph, Value result, Value seed, const Values& wanted);

  Reverse(Graph& graph, const Values& wanted);
  void go_back(Node node);
  /// The rule of the kinds that have `run_gradient`.
  void emit_all(Operation operation);
  [[nodiscard]] Value declare_gradient(Value of);

  Graph& graph_;
  std::vector<bool> is_wanted_;  ///< By value: it is wanted, or depends on one that is.
  std::vector<bool> is_parameter_;
  Values gradients_;
  Node node_{};
};

}  // namespace hl::detail::graph
