// The kinds of node: here those of the built-in layers, and in primitives.hpp the rest. A kind has, in
// nodes/,
//   types:    its shape rule, from the types of its inputs to those of its outputs;
//   run:      the work that it queues;
//   forward:  what the tangent of one input adds to that of the result;
//   reverse:  what the result's gradient adds to that of one input.
// The last two emit further nodes, and give an empty Term for nothing. A kind that has a kernel for its whole
// way back has `run_gradient` instead, and its rule is to emit a Gradient of itself. If it can also `expand`
// into primitives, derivatives that stand in a model go through those.
// The first output is the result. Any others are working memory, which the way back finds as it was left.
#pragma once

#include <variant>

#include "graph/primitives.hpp"
#include "hotloop/input_layers.hpp"
#include "math/hash_grid.hpp"

namespace hl::detail::graph {

/// a times b, each perhaps transposed, plus an optional bias for each column. All axes but the last count as
/// an operand's rows.
struct Product {
  bool transposes_a = false;
  bool transposes_b = false;
  bool relu = false;  ///< Set by fuse_relus, once the graph has been differentiated.

  bool operator==(const Product&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

struct ColumnSums {
  static Types types(const Types& inputs);
  static void run(const Call& call);
};

/// Of two values of one shape and type.
struct Add {
  bool operator==(const Add&) const = default;
  static Types types(const Types& inputs);
  static void run(const Call& call);
  static Term forward(const Site& site, std::size_t input, const Term& tangent);
  static Term reverse(const Site& site, std::size_t input, const Term& upstream);
};

struct Activate {
  AnyActivation function;

  static Types types(const Types& inputs);
  void run(const Call& call) const;
  [[nodiscard]] Term forward(const Site& site, std::size_t input, const Term& tangent) const;
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// From x, y and y's gradient to x's gradient, and perhaps its column sums.
struct ActivationGradient {
  AnyActivation function;

  static Types types(const Types& inputs);
  void run(const Call& call) const;
};

/// It passes its input on unless the pass trains.
struct Dropout {
  math::Dropout function;

  static Types types(const Types& inputs);
  void run(const Call& call) const;
  void run_gradient(const Call& call) const;
  [[nodiscard]] Term expand(const Site& site) const;
};

/// A function of each whole row of x, then an optional gain and an optional bias for each column.
struct RowFunction {
  AnyRowFunction function;

  static Types types(const Types& inputs);
  void run(const Call& call) const;
  void run_gradient(const Call& call) const;
  /// It works along the last axis, whatever the shape.
  [[nodiscard]] Term expand(const Site& site) const;
};

/// What stands for the gradient of a running statistic is its next value.
struct BatchNormalize {
  enum Input : std::uint8_t { X, Gain, Bias, RunningMean, RunningVariance };
  double eps;
  double momentum;

  static Types types(const Types& inputs);
  void run(const Call& call) const;
  void run_gradient(const Call& call) const;
};

/// Replaces some columns of fp32 x by rows of tables, which are its other inputs.
struct Lookup {
  /// Neighbouring columns of x and what they become: numbers that pass, or one table's vectors.
  struct Stretch {
    std::int64_t from, inputs;
    std::int64_t to, outputs;
    std::size_t table;  ///< Its place among the inputs; 0 for none.
  };
  std::vector<CategoricalColumn> columns;

  [[nodiscard]] std::vector<Stretch> stretches(std::int64_t width) const;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  /// The way back has this as one more output, after the gradients.
  static Type gradient_memory(const Types& gradients);
  void run_gradient(const Call& call) const;
};

/// From points and a table to the points' features on a hash grid, or to a derivative of those, which is
/// fp32.
struct GridLookup {
  math::HashGrid grid;
  math::HashGrid::Orders orders{};

  bool operator==(const GridLookup&) const = default;
  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  [[nodiscard]] Term forward(const Site& site, std::size_t input, const Term& tangent) const;
  [[nodiscard]] Term reverse(const Site& site, std::size_t input, const Term& upstream) const;
};

/// From the points and the gradient of a lookup's result to that of its table.
struct GridGradient {
  GridLookup lookup;

  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
};

/// The sines and then the cosines of x times the frequencies, which are fixed.
struct Fourier {
  static Types types(const Types& inputs);
  static void run(const Call& call);
  static void run_gradient(const Call& call);
  static Term expand(const Site& site);
};

/// A layer with a forward and a backward of its own. The inputs are x and its parameters.
struct Opaque {
  const Layer* layer;

  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
  void run_gradient(const Call& call) const;
};

/// Takes fp32 outputs, targets and optional weights for the rows.
struct Loss {
  enum Output : std::uint8_t { RowLosses, Slopes, RowWeights };
  AnyLoss function;

  [[nodiscard]] Types types(const Types& inputs) const;
  void run(const Call& call) const;
};

/// What fuse_head leaves of a last Product, the Loss, and the way back through the activation before them. It
/// takes the Product's three inputs and the targets. It gives the Loss's outputs, then the activation's
/// gradient.
struct LossHead {
  PlainLoss loss;
  PlainActivation activation;

  void run(const Call& call) const;
};

/// The way back through a node. It takes the node's inputs, its outputs and its result's gradient, and gives
/// a gradient for each of the node's inputs.
template <class Kind>
struct Gradient {
  Kind kind;

  void run(const Call& call) const { kind.run_gradient(call); }
};

using Operation =
    std::variant<Product, ColumnSums, Add, Activate, ActivationGradient, Dropout, Gradient<Dropout>,
                 RowFunction, Gradient<RowFunction>, BatchNormalize, Gradient<BatchNormalize>, Lookup,
                 Gradient<Lookup>, Fourier, Gradient<Fourier>, Opaque, Gradient<Opaque>, Loss, LossHead,
                 Constant, Training, Random, Elementwise, ElementwiseRun, Convert, Reshape, Transpose, Slice,
                 Concat, Reduce, Gather, Scatter, BatchedProduct, Convolution, Pool, GridLookup,
                 GridGradient>;

}  // namespace hl::detail::graph
