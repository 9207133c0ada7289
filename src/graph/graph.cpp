#include "graph/graph.hpp"

#include <algorithm>
#include <ranges>

#include "tensor/text.hpp"

namespace hl::detail::graph {

std::string describe(const Shape& shape) {
  std::string extents;
  for (const std::int64_t extent : shape)
    extents += text(extents.empty() ? "" : ", ", extent == kRows ? "rows" : text(extent));
  return text("[", extents, "]");
}

Shape with_rows(Shape shape, std::int64_t rows) {
  std::ranges::replace(shape, kRows, rows);
  return shape;
}

std::int64_t count_of(const Shape& shape) { return checked_count("a graph", with_rows(shape, 1)); }

std::int64_t batch_width(const Shape& shape) {
  if (!is_batch(shape)) throw ShapeError(text("needs [rows, width], but got ", describe(shape)));
  return shape[1];
}

std::string Origin::path() const { return outer ? text(outer->path(), ".", position) : text(position); }

std::uint64_t seed_of(const Origin* origin, std::uint64_t model_seed) {
  if (origin == nullptr) return model_seed;
  return math::derive_seed(seed_of(origin->outer.get(), model_seed), origin->position);
}

Value Graph::declare(Type type) {
  constexpr std::size_t kMostValues = 200'000;
  if (types.size() > kMostValues)
    throw ValueError(text("the graph has more values than the limit of ", kMostValues));
  types.push_back(std::move(type));
  return types.size() - 1;
}

Value Graph::apply(Operation operation, Values inputs) {
  Types made = std::visit(
      [&](const auto& kind) -> Types {
        if constexpr (requires { kind.types(types); }) return kind.types(types_of(inputs));
        throw Error("a node without a shape rule");
      },
      operation);
  Values outputs;
  for (Type& type : made) outputs.push_back(declare(std::move(type)));
  nodes.push_back({std::move(operation), std::move(inputs), std::move(outputs), origin});
  return nodes.back().outputs[0];
}

Values Graph::inputs() const {
  Values all = more_inputs;
  all.insert(all.begin(), input);
  return all;
}

Types Graph::types_of(const Values& values) const {
  Types result;
  for (const Value value : values) result.push_back(types[value]);
  return result;
}

std::int64_t Graph::width(Value value) const {
  const Shape& shape = types[value].shape;
  return std::ranges::count(shape, kRows) > 0 ? count_of(shape) : 0;
}

std::vector<int> Graph::uses() const {
  std::vector<int> counts(types.size());
  for (const Node& node : nodes) {
    for (const Value value : node.inputs) ++counts[value];
  }
  ++counts[output];
  return counts;
}

std::vector<bool> Graph::leading_to(const Values& results) const {
  std::vector<bool> leads(types.size());
  for (const Value value : results) leads[value] = true;
  for (const Node& node : nodes | std::views::reverse) {
    if (std::ranges::none_of(node.outputs, [&](Value value) -> bool { return value != 0 && leads[value]; }))
      continue;
    for (const Value value : node.inputs) leads[value] = true;
  }
  return leads;
}

std::vector<bool> Graph::following(const Values& sources) const {
  std::vector<bool> follows(types.size());
  for (const Value value : sources) follows[value] = true;
  for (const Node& node : nodes) {
    if (std::ranges::any_of(node.inputs, [&](Value value) -> bool { return follows[value]; }))
      follows[node.outputs[0]] = true;
  }
  follows[0] = false;
  return follows;
}

}  // namespace hl::detail::graph
