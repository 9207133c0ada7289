// Values with operators, so that a rule reads as its formula. Each operation adds nodes to the graph.
#pragma once

#include <initializer_list>

#include "graph/graph.hpp"

namespace hl::detail::graph {

/// A value of a graph, or a number that becomes a Constant when it meets one.
struct Term {
  /// No value, as for a derivative that is zero.
  Term() = default;
  Term(Graph& own, Value of) : graph(&own), value(of) {}
  Term(float constant) : number(constant) {}  // NOLINT(google-explicit-constructor): formulas mix the two.

  [[nodiscard]] bool is_value() const { return value != 0; }
  [[nodiscard]] Shape shape() const { return graph->types[value].shape; }
  [[nodiscard]] int rank() const { return static_cast<int>(graph->types[value].shape.size()); }
  [[nodiscard]] std::optional<DType> dtype() const { return graph->types[value].dtype; }

  Graph* graph = nullptr;
  Value value = 0;
  float number = 0.0F;
};
using Terms = std::vector<Term>;

/// At least one of the inputs is a value.
Term make(Operation operation, const Terms& inputs);
inline Term compute(math::Step step, const Terms& operands) { return make(Elementwise{step}, operands); }
Term filled(Graph& graph, Shape shape, float number);

/// In fp32. It always adds a node, since `simplify` may yet narrow x.
inline Term exact(const Term& x) { return make(Convert{DType::F32}, {x}); }

// These give x itself where nothing has to change.
Term converted(const Term& x, std::optional<DType> dtype);
/// In the type that products take.
inline Term rounded(const Term& x) { return converted(x, std::nullopt); }
Term reshaped(const Term& x, const Shape& shape);
/// Repeated along the axes that `shape` adds, and summed over those that it lacks.
Term conformed(Term x, const Shape& shape);

/// Along an axis that is kept, and may count from the end.
Term reduced(Reduction reduction, const Term& x, int axis);
Term joined(const Terms& parts, int axis);
/// Keeps their type, if they share that and their shape. Either may be empty.
Term sum_of(const Term& a, const Term& b);

inline Term operator+(const Term& a, const Term& b) { return compute(math::Step::Add, {a, b}); }
inline Term operator-(const Term& a, const Term& b) { return compute(math::Step::Subtract, {a, b}); }
inline Term operator*(const Term& a, const Term& b) { return compute(math::Step::Multiply, {a, b}); }
inline Term operator/(const Term& a, const Term& b) { return compute(math::Step::Divide, {a, b}); }
inline Term operator-(const Term& x) { return -1.0F * x; }
inline Term is_less(const Term& a, const Term& b) { return compute(math::Step::Less, {a, b}); }
inline Term is_equal(const Term& a, const Term& b) { return compute(math::Step::Equal, {a, b}); }
inline Term selected(const Term& condition, const Term& then, const Term& otherwise) {
  return compute(math::Step::Where, {condition, then, otherwise});
}
inline Term logarithm(const Term& x) { return compute(math::Step::Logarithm, {x}); }
inline Term square_root(const Term& x) { return compute(math::Step::SquareRoot, {x}); }

// What math/scalar.hpp has for floats.
inline Term reciprocal(const Term& x) { return 1.0F / x; }
inline Term exponential(const Term& x) { return compute(math::Step::Exponential, {x}); }
inline Term exponential_minus_one(const Term& x) { return compute(math::Step::ExponentialMinusOne, {x}); }
inline Term log_of_one_plus(const Term& x) { return compute(math::Step::LogOfOnePlus, {x}); }
inline Term rectified(const Term& x) { return compute(math::Step::Rectified, {x}); }
inline Term logistic(const Term& x) { return compute(math::Step::Logistic, {x}); }
inline Term hyperbolic_tangent(const Term& x) { return compute(math::Step::HyperbolicTangent, {x}); }
inline Term error_function(const Term& x) { return compute(math::Step::ErrorFunction, {x}); }
inline Term magnitude(const Term& x) { return compute(math::Step::Magnitude, {x}); }
inline Term at_most(const Term& x, const Term& limit) { return compute(math::Step::Minimum, {x, limit}); }
inline Term if_positive(const Term& x, const Term& then, const Term& otherwise) {
  return selected(is_less(0.0F, x), then, otherwise);
}
inline Term sine_of_turns(const Term& turns, bool cosine = false) {
  return compute(cosine ? math::Step::Cosine : math::Step::Sine,
                 {math::kTurn * (turns - compute(math::Step::Round, {turns}))});
}

/// The largest along an axis, or 0 where that is infinite, with no gradient: what to subtract before `exp`.
Term shift_of(const Term& x, int axis);
Term softmax_of(const Term& x, int axis);
Term log_softmax_of(const Term& x, int axis);

// A built-in activation in primitives. These give an empty term for a user's.
Term value_of(const AnyActivation& activation, const Term& x);
Term slope_of(const AnyActivation& activation, const Term& x, const Term& y);

/// A node as its rules see it. While this lives, the nodes that are added come from the same layer.
class Site {
 public:
  Site(Graph& graph, Node node, bool is_final = false);
  ~Site() { graph_.origin = std::move(outer_); }
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;

  [[nodiscard]] const Node& node() const { return node_; }
  /// Whether what a rule emits will not be differentiated in its turn.
  [[nodiscard]] bool is_final() const { return is_final_; }
  /// Empty past the last.
  [[nodiscard]] Term input(std::size_t i) const {
    return {graph_, i < node_.inputs.size() ? node_.inputs[i] : 0};
  }
  [[nodiscard]] Term result() const { return {graph_, node_.outputs[0]}; }
  /// The same node with one input replaced, and without any bias, which is a third.
  [[nodiscard]] Term again(std::size_t i, const Term& replacement) const;
  /// Throws ValueError, naming the layer, which has no derivative that can stand in a model.
  [[noreturn]] void refuse() const;

 private:
  Graph& graph_;
  Node node_;
  bool is_final_;
  std::shared_ptr<const Origin> outer_;
};

/// Offers each node to `expand`, and replaces it by the nodes of the term that comes back, unless that is
/// empty.
void expand_nodes(Graph& graph, const std::function<Term(const Site&)>& expand);

}  // namespace hl::detail::graph
