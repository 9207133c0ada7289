// What is known of a value before it has memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hotloop/var.hpp"

namespace hl::detail::graph {

using hl::kRows;

struct Type {
  Shape shape{};                 ///< Any of its extents may be kRows.
  std::optional<DType> dtype{};  ///< None for the type that the pass computes in.
};
using Types = std::vector<Type>;

/// As in "[rows, 3]".
[[nodiscard]] std::string describe(const Shape& shape);
[[nodiscard]] Shape with_rows(Shape shape, std::int64_t rows);
/// The elements that there are for each row, or in all if it has none.
[[nodiscard]] std::int64_t count_of(const Shape& shape);
/// Whether it is [rows, width].
[[nodiscard]] inline bool is_batch(const Shape& shape) {
  return shape.size() == 2 && shape[0] == kRows && shape[1] != kRows;
}
/// That width. Throws ShapeError for another shape.
[[nodiscard]] std::int64_t batch_width(const Shape& shape);

}  // namespace hl::detail::graph

namespace hl {
// The public headers name the graph, and so keep it out of users' way.
namespace graph = detail::graph;
}  // namespace hl
