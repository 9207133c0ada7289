// Derivatives as values of a model. The operands are y, and an x that it comes from.
#include <algorithm>

#include "graph/differentiate.hpp"
#include "operations/operation.hpp"

namespace hl::operations {
namespace {

using graph::Derivative;

std::int64_t columns_in(const Term& x) { return graph::batch_width(x.shape()); }

/// In the shape of x, with ones in that column.
Term unit(const Term& x, std::int64_t column) {
  return graph::make(graph::Concat{1, {column}, columns_in(x)}, {filled(*x.graph, {kRows, 1}, 1.0F)});
}

Shape chosen_columns(const Given& given) {
  Shape columns;
  for (std::size_t i = 0; i < given.arguments.size(); ++i)
    columns.push_back(given.whole(i, "a column", 0, columns_in(given[1]) - 1));
  return columns;
}

/// Its result, without the nodes that make it. The arguments passed their checks when they were traced.
Term noted(Derivative::Kind kind, const Given& given) {
  const Term& y = given[0];
  const Term& x = given[1];
  graph::Type type = y.graph->types[(kind == Derivative::Gradient ? x : y).value];
  if (kind == Derivative::Jacobian) type.shape.push_back(columns_in(x));
  const graph::Value result = y.graph->declare(type);
  const bool has_columns = kind == Derivative::Partial || kind == Derivative::Laplacian;
  y.graph->noted_derivatives[result] = {kind, y.value, x.value,
                                        has_columns ? chosen_columns(given) : Shape{}};
  return {*y.graph, result};
}

Definition of_y_by_x(Derivative::Kind kind, Term (*derive)(const Given&)) {
  const auto build = [kind, derive](const Given& given) {
    return given[0].graph->notes_derivatives ? noted(kind, given) : derive(given);
  };
  return {.build = build, .fewest = 2, .needs_trace = true, .is_derivative = true};
}

Term gradient(const Given& given) {
  return gradient_of(given[1], given[0], filled(*given[0].graph, {}, 1.0F));
}

/// Takes a pass for each column of the narrower.
Term jacobian(const Given& given) {
  const Term& y = given[0];
  const Term& x = given[1];
  const std::int64_t outputs = columns_in(y);
  const std::int64_t inputs = columns_in(x);
  Terms parts;
  for (std::int64_t i = 0; i < std::min(inputs, outputs); ++i) {
    parts.push_back(inputs <= outputs ? reshaped(tangent_of(y, x, unit(x, i)), {kRows, outputs, 1})
                                      : reshaped(gradient_of(x, y, unit(y, i)), {kRows, 1, inputs}));
  }
  return joined(parts, inputs <= outputs ? 2 : 1);
}

Term derivative(const Given& given) {
  if (given.arguments.empty()) throw ValueError("needs at least one column");
  Term y = given[0];
  for (const std::int64_t column : chosen_columns(given)) y = tangent_of(y, given[1], unit(given[1], column));
  return y;
}

Term laplacian(const Given& given) {
  const Term& x = given[1];
  const Shape columns = chosen_columns(given);
  Term total;
  for (std::int64_t i = 0; i < (columns.empty() ? columns_in(x) : std::ssize(columns)); ++i) {
    const Term direction = unit(x, columns.empty() ? i : columns[i]);
    total = sum_of(total, exact(tangent_of(tangent_of(given[0], x, direction), x, direction)));
  }
  return total;
}

}  // namespace

Definitions derivatives() {
  return {
      {"derivative", of_y_by_x(Derivative::Partial, derivative)},
      {"gradient", of_y_by_x(Derivative::Gradient, gradient)},
      {"jacobian", of_y_by_x(Derivative::Jacobian, jacobian)},
      {"laplacian", of_y_by_x(Derivative::Laplacian, laplacian)},
      {"stop_gradient",
       {.build =
            [](const Given& x) {
              return graph::make(graph::Convert{DType::F32, /*stops_gradient=*/true}, {x[0]});
            },
        .needs_trace = true}},
  };
}

}  // namespace hl::operations
