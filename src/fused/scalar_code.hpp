// Straight-line code on floats, which can be differentiated and printed as CUDA. Equal lines are kept once.
// The derivative of each step comes from the graph's own rule for it.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace hl::fused::derivatives {

/// Why the kernels cannot serve an objective.
struct Obstacle : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The place of a number in the code. It comes after those that it is computed from.
using Line = int;
using Lines = std::vector<Line>;
/// What some lines are called in the printed code.
using LineNames = std::map<Line, std::string>;

class ScalarCode {
 public:
  static constexpr Line kZero = 0;
  static constexpr Line kOne = 1;

  ScalarCode();

  /// A new number that comes from outside.
  Line leaf();
  /// A new line with the value of x, which a derivative can tell from x.
  Line alias(Line x);
  Line number(float value);
  Line compute(math::Step step, Line a, Line b = kZero, Line c = kZero);
  Line sum(Line a, Line b) { return compute(math::Step::Add, a, b); }
  Line product(Line a, Line b) { return compute(math::Step::Multiply, a, b); }

  /// Whether the node treats each element on its own, so that `apply` takes it.
  [[nodiscard]] static bool is_elementwise(const graph::Node& node);
  Line apply(const graph::Node& node, Lines operands);
  /// One element of a value that elementwise nodes make from the `known` ones.
  Line element_of(const graph::Graph& graph, graph::Value value, std::map<graph::Value, Line> known);

  /// y, had it been computed from `to` instead of `from`.
  Line substituted(Line y, Line from, Line to);

  /// If all leaves are zero.
  [[nodiscard]] float value_at_zero(Line y) const;

  /// Forward mode. `seed` gives the tangents that are known. Those of other leaves are zero.
  Line tangent(Line y, const std::function<std::optional<Line>(Line)>& seed);
  Line derivative(Line y, Line x);
  /// Reverse mode: the gradients of the `wanted` lines, if those of `results` are `upstream`.
  Lines gradients(const Lines& results, const Lines& upstream, const Lines& wanted);

  /// For each line, whether it goes into the results. What the `given` lines are made of does not count.
  [[nodiscard]] std::vector<bool> leading_to(const Lines& results, const LineNames& given = {}) const;
  /// Whether y is a fixed multiple of each of the `terms`, plus a fixed number. `varying` leaves may stand
  /// only within the terms, and no term within another.
  [[nodiscard]] bool is_affine(Line y, const Lines& terms, const Lines& varying) const;

  /// Statements that set `target[i]` to each of the results, once all have been computed. All the leaves that
  /// they need are `given`. `evaluate` names a function like math::evaluate.
  [[nodiscard]] std::string printed(const char* target, const Lines& results, const LineNames& given,
                                    const char* evaluate) const;

 private:
  struct Definition {
    enum Kind : std::uint8_t {
      Leaf,
      Number,
      Compute,
      Alias,
      Held,        ///< The value of its operand, with no derivative.
      Activation,  ///< It has the value of its second operand, and a rule of its own for the first.
    };
    Kind kind;
    math::Step step = math::Step::Copy;
    std::array<Line, 3> from{};
    math::u32 bits = 0;  ///< Of a number. A leaf and an alias have their own place here.

    auto operator<=>(const Definition&) const = default;
    /// The first operands, through which a derivative passes.
    [[nodiscard]] int differentiable() const;
  };

  Line add(const Definition& definition);
  Line activate(const AnyActivation& function, Line x);
  /// `factor` times the derivative of a line by one of its operands.
  Line chained(Line line, int operand, Line factor);

  std::vector<Definition> lines_;
  std::map<Definition, Line> places_;
  std::map<Line, AnyActivation> activations_;
};

}  // namespace hl::fused::derivatives
