// A model as a small static graph: values, and the nodes that make them, in an order in which they can run.
// It is built before the first step, so addresses stay fixed and fusion sees the whole.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/nodes.hpp"

namespace hl::detail::graph {

/// A place in Graph::types. 0 is an input that is left out, or an output that nobody wants.
using Value = std::size_t;
using Values = std::vector<Value>;

/// The layer that a node comes from, for messages and seeds.
struct Origin {
  const Layer* layer;
  std::size_t position;
  std::shared_ptr<const Origin> outer;
  /// Its nodes run as in evaluation, and give the parameters no gradient.
  bool is_frozen = outer && outer->is_frozen;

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

  [[nodiscard]] bool is_frozen() const { return origin && origin->is_frozen; }
  /// Whether its result has the elements of its input, in the same order.
  [[nodiscard]] bool may_share_memory() const { return as<Reshape>() != nullptr || as<Convert>() != nullptr; }
  /// Null if it is of another kind.
  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }
};

/// A derivative of y by x, as the operation of that name was asked for it.
struct Derivative {
  enum Kind : std::uint8_t { Partial, Gradient, Jacobian, Laplacian };
  Kind kind;
  Value y, x;
  Shape columns;
};

struct Graph {
  Types types{Type{}};
  std::vector<Node> nodes;
  Value input = 0;
  Values more_inputs;  ///< An objective's.
  Values parameters;   ///< In the order in which the layers declare them.
  Values tracked;      ///< The parameters whose next value stands for their gradient.
  Value output = 0;
  bool is_traced = false;  ///< Otherwise it is a chain, perhaps with skips, that reads each parameter once.
  bool has_derivatives = false;          ///< Some of the model's own values are derivatives of others.
  std::shared_ptr<const Origin> origin;  ///< Of the nodes that are added next.
  /// Derivatives add no nodes, and are only noted. Such a graph is for reading, not for passes or running.
  bool notes_derivatives = false;
  std::map<Value, Derivative> noted_derivatives;  ///< By their results.

  /// A value that no node makes yet.
  Value declare(Type type);

  /// Adds a node, and returns its result.
  Value apply(Operation operation, Values inputs);

  /// The first and any more.
  [[nodiscard]] Values inputs() const;
  [[nodiscard]] Types types_of(const Values& values) const;
  /// The elements in each row of a value that has one for each of the batch; otherwise 0.
  [[nodiscard]] std::int64_t width(Value value) const;
  /// For each value, how often a node reads it. Being the output counts once.
  [[nodiscard]] std::vector<int> uses() const;
  /// For each value, whether it is one of `results` or goes into one.
  [[nodiscard]] std::vector<bool> leading_to(const Values& results) const;
  /// For each value, whether it is one of `sources` or comes from one.
  [[nodiscard]] std::vector<bool> following(const Values& sources) const;
};

}  // namespace hl::detail::graph
