#include "graph/graph.hpp"

#include "tensor/text.hpp"

namespace hl::detail::graph {

std::string Origin::path() const { return outer ? text(outer->path(), ".", position) : text(position); }

std::uint64_t seed_of(const Origin* origin, std::uint64_t model_seed) {
  if (origin == nullptr) return model_seed;
  return math::derive_seed(seed_of(origin->outer.get(), model_seed), origin->position);
}

Value Graph::declare(Type type) {
  types.push_back(std::move(type));
  return types.size() - 1;
}

Types Graph::types_of(const Values& values) const {
  Types result;
  for (const Value value : values) result.push_back(types[value]);
  return result;
}

std::int64_t Graph::width(Value value) const {
  const Shape& shape = types[value].shape;
  return shape.size() == 2 && shape[0] == kRows ? shape[1] : 0;
}

std::vector<int> Graph::uses() const {
  std::vector<int> counts(types.size());
  for (const Node& node : nodes) {
    for (const Value value : node.inputs) ++counts[value];
  }
  ++counts[output];
  return counts;
}

}  // namespace hl::detail::graph
