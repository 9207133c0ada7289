// A derivative of a grid's features along an axis is the same lookup with other weights.
#include "graph/frame.hpp"
#include "graph/nodes/table_gradient.hpp"
#include "graph/term.hpp"

namespace hl::detail::graph {
namespace {

/// Empty where that is zero.
Term derivative_along(GridLookup lookup, const Site& site, int axis) {
  if (++lookup.orders.along[axis] > lookup.grid.degree()) return {};
  return make(lookup, {site.input(0), site.input(1)});
}

}  // namespace

Types GridLookup::types(const Types& inputs) const {
  static_cast<void>(batch_width(inputs[0].shape));
  Type type{{kRows, grid.outputs()}};
  if (orders != math::HashGrid::Orders{}) type.dtype = DType::F32;
  return {type};
}

void GridLookup::run(const Call& call) const {
  const Tensor& y = call.output(0);
  rows::run(y.device(), y.size(0), grid.levels,
            rows::GridFeatures{{grid, orders, rows::floats(call.input(0)), rows::floats(y)},
                               rows::floats(call.exact(1))});
}

Term GridLookup::forward(const Site& site, std::size_t input, const Term& tangent) const {
  if (input == 1) return site.again(1, tangent);
  Term total;
  for (int axis = 0; axis < grid.dimensions; ++axis) {
    const Term slopes = derivative_along(*this, site, axis);
    if (slopes.is_value()) total = sum_of(total, slopes * make(Slice{1, axis, axis + 1}, {tangent}));
  }
  return total;
}

Term GridLookup::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  if (input == 1) return make(GridGradient{*this}, {site.input(0), upstream});
  Concat concat{1, {}, grid.dimensions};
  Terms columns;
  for (int axis = 0; axis < grid.dimensions; ++axis) {
    const Term slopes = derivative_along(*this, site, axis);
    if (!slopes.is_value()) continue;
    concat.offsets.push_back(axis);
    columns.push_back(reduced(Reduction::Sum, slopes * upstream, 1));
  }
  return columns.empty() ? Term() : make(concat, columns);
}

Types GridGradient::types(const Types& /*inputs*/) const {
  const Shape table{lookup.grid.entries(), lookup.grid.features};
  return {{table, DType::F32}, table_gradient_memory(count_of(table))};
}

void GridGradient::run(const Call& call) const {
  if (!call.output(0).defined()) return;
  const Tensor& x = call.input(0);
  sum_table_gradient(
      rows::GridTerms{{lookup.grid, lookup.orders, rows::floats(x), rows::floats(call.input(1))}},
      {.parts = lookup.grid.levels,
       .rows = x.size(0),
       .entries = lookup.grid.corners(),
       .rows_per_group = 128,
       .lanes = 32},
      call.output(1), call.output(0));
}

}  // namespace hl::detail::graph
