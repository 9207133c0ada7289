// Derivatives, as more nodes of the same graph.
#pragma once

#include "graph/term.hpp"

namespace hl::detail::graph {

/// The backward pass: adds the nodes that take `seed`, the gradient of `result`, back to the `wanted` values.
/// Returns a gradient for each of those, which no node reads; that of a parameter is fp32.
[[nodiscard]] Values differentiate(Graph& graph, Value result, Value seed, const Values& wanted);

/// For each parameter, whether the backward pass from the output reaches it.
[[nodiscard]] std::vector<bool> reached_parameters(Graph graph);

// These two give values that can be differentiated in their turn. They throw ValueError for a layer in the
// way that has no such derivative.

/// By the reverse rules: the gradient of x, if that of y is `upstream`.
[[nodiscard]] Term gradient_of(const Term& x, const Term& y, const Term& upstream);
/// By the forward rules: the rate at which y changes as x moves along `direction`.
[[nodiscard]] Term tangent_of(const Term& y, const Term& x, const Term& direction);

}  // namespace hl::detail::graph
