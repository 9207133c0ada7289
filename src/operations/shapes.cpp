// The operations that rearrange or pick elements.
#include <algorithm>
#include <limits>

#include "operations/operation.hpp"
#include "tensor/text.hpp"

namespace hl::operations {
namespace {

/// fp32 holds every whole number up to this.
constexpr std::int64_t kMostIndices = std::int64_t{1} << 24U;

Term reshape(const Given& given) {
  Shape shape;
  for (std::size_t i = 0; i < given.arguments.size(); ++i)
    shape.push_back(given.whole(i, "an extent", kRows));
  const Shape from = given[0].shape();
  const std::string reason = text("it cannot become ", graph::describe(shape));
  require_shape(std::ranges::count(shape, -1) <= 1 && std::ranges::count(shape, 0) == 0, reason);
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    const bool lacks_rows = std::ranges::count(shape, kRows) < std::ranges::count(from, kRows);
    *open = 1;
    *open = lacks_rows ? kRows : graph::count_of(from) / graph::count_of(shape);
  }
  require_shape(std::ranges::count(shape, kRows) == std::ranges::count(from, kRows) &&
                    graph::count_of(shape) == graph::count_of(from),
                reason);
  return graph::make(graph::Reshape{shape}, {given[0]});
}

Term slice(const Given& given) {
  const std::int64_t length = given[0].shape()[given.axis(0)];
  require_shape(length != kRows, "the rows cannot be sliced");
  const std::int64_t begin = given.whole(1, "the beginning", -kMostIndices);
  const std::int64_t end = given.whole(2, "the end", -kMostIndices);
  require_shape(0 <= begin && begin < end && end <= length,
                text("[", begin, ", ", end, ") is not a part of axis ", given.axis(0)));
  return graph::make(graph::Slice{given.axis(0), begin, end}, {given[0]});
}

bool differ_only_along(int axis, Shape a, const Shape& b) {
  if (a.size() == b.size()) a[axis] = b[axis];
  return a == b;
}

Term concat(const Given& given) {
  const int axis = given.axis(0);
  for (const Term& part : given.operands) {
    require_shape(differ_only_along(axis, given[0].shape(), part.shape()),
                  text("they may differ only along axis ", axis));
    require_shape(part.shape()[axis] != kRows, "rows cannot be joined");
  }
  return joined(given.operands, axis);
}

Term one_hot(const Given& given) {
  Shape shape = given[0].shape();
  shape.push_back(1);
  return graph::make(
      graph::Scatter{given[0].rank(), given.whole(0, "the number of classes", 1, kMostIndices)},
      {filled(*given[0].graph, shape, 1.0F), reshaped(exact(given[0]), shape)});
}

}  // namespace

Term without_axis(const Term& x, int axis) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return reshaped(x, shape);
}

Term gathered(const Term& x, int axis, const Term& indices) {
  require_shape(differ_only_along(axis, x.shape(), indices.shape()),
                text("they may differ only along axis ", axis));
  require_shape(x.shape()[axis] <= kMostIndices, text("the axis is longer than the limit of ", kMostIndices));
  return graph::make(graph::Gather{axis}, {x, exact(indices)});
}

Definitions shapes() {
  return {
      {"concat", {.build = concat, .most = std::numeric_limits<std::size_t>::max(), .takes_integers = true}},
      {"gather",
       {.build = [](const Given& x) { return gathered(x[0], x.axis(0), x[1]); }, .fewest = 2, .any_type = 1}},
      {"one_hot", {.build = one_hot, .any_type = 0}},
      {"reshape", {.build = reshape, .needs_trace = true}},
      {"slice", {.build = slice, .needs_trace = true}},
      {"transpose",
       {.build = [](const Given& x) { return graph::make(graph::Transpose{x.axis(0), x.axis(1)}, {x[0]}); },
        .needs_trace = true}},
  };
}

}  // namespace hl::operations
