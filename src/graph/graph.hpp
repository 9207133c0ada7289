// A model as a small static graph: values, and the nodes that make them, in an order in which they can run.
// It is built before the first step, so addresses stay fixed and fusion sees the whole.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/nodes.hpp"

namespace hl::detail::graph {

/// A place in Graph::types. 0 is an input that is left out, or an output that nobody wants.
using Value = std::size_t;
using Values = std::vector<Value>;

/// The layer that a node comes from. It serves messages and seeds alone.
struct Origin {
  const Layer* layer;
  std::size_t position;
  std::shared_ptr<const Origin> outer;

  /// As in "2.0".
  [[nodiscard]] std::string path() const;
};

/// The seed of a layer's noise. Without an origin it is the model's own.
[[nodiscard]] std::uint64_t seed_of(const Origin* origin, std::uint64_t model_seed);

struct Node {
  Operation operation;
  Values inputs;
  Values outputs;
  std::shared_ptr<const Origin> origin{};
  bool is_backward = false;

  /// Null if it is of another kind.
  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }
};

struct Graph {
  Types types{Type{}};
  std::vector<Node> nodes;
  Value input = 0;
  Values parameters;  ///< In the order in which the layers declare them.
  Value output = 0;
  std::shared_ptr<const Origin> origin;  ///< Of the nodes that are added next.

  /// A value that no node makes yet.
  Value declare(Type type);

  /// Adds a node, and returns its result.
  template <class Kind>
  Value apply(Kind kind, Values inputs) {
    Values outputs;
    for (Type& type : kind.types(types_of(inputs))) outputs.push_back(declare(std::move(type)));
    nodes.push_back({std::move(kind), std::move(inputs), std::move(outputs), origin});
    return nodes.back().outputs[0];
  }

  [[nodiscard]] Types types_of(const Values& values) const;
  /// Of a value that has a row for each of the batch; otherwise 0.
  [[nodiscard]] std::int64_t width(Value value) const;
  /// For each value, how often a node reads it. Being the output counts once.
  [[nodiscard]] std::vector<int> uses() const;
};

}  // namespace hl::detail::graph
