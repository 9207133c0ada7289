#include "operations/operation.hpp"

#include <algorithm>
#include <cmath>

#include "tensor/text.hpp"

namespace hl::operations {

std::int64_t Given::whole(std::size_t i, const char* name, std::int64_t least, std::int64_t most) const {
  if (i >= arguments.size()) throw ValueError(text(name, " is missing"));
  const double value = arguments[i];
  if (value != std::floor(value) || value < static_cast<double>(least) || value > static_cast<double>(most))
    throw ValueError(text(name, " must be a whole number from ", least, " to ", most, ", but is ", value));
  return static_cast<std::int64_t>(value);
}

int Given::axis(std::size_t i) const {
  const int rank = operands[0].rank();
  const std::int64_t axis = whole(i, "the axis", -(std::int64_t{1} << 40U));
  require_shape(axis >= -rank && axis < rank, text("there is no axis ", axis));
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void require_shape(bool holds, const std::string& reason) {
  if (!holds) throw ShapeError(reason);
}

Shape common_shape(const std::vector<Shape>& all) {
  graph::Types types;
  for (const Shape& shape : all) types.push_back({shape});
  Shape common = graph::Elementwise{}.types(types)[0].shape;
  // [rows] with [rows, 1] would pair every row with every other, which is nearly always a slip.
  for (const Shape& shape : all) {
    require_shape(std::ranges::count(shape, kRows) == 0 ||
                      std::count(common.begin(), common.end() - std::ssize(shape), kRows) == 0,
                  "their rows lie on different axes; reshape one of them");
  }
  return common;
}

const Definition& find(std::string_view name) {
  static const Definitions all = [] {
    Definitions merged;
    for (const auto part : {derivatives, elementwise, products, reductions, shapes}) merged.merge(part());
    return merged;
  }();
  const auto found = all.find(name);
  if (found == all.end()) throw ValueError(text("there is no operation '", name, "'"));
  return found->second;
}

Term build(std::string_view name, const Given& given) {
  const Definition& definition = find(name);
  const Terms& operands = given.operands;
  if (operands.size() < definition.fewest || operands.size() > definition.most)
    throw ValueError(text(name, ": cannot take ", operands.size(), " operands"));
  try {
    const Term result = definition.build(given);
    static_cast<void>(graph::count_of(result.shape()));
    return result;
  } catch (const Error&) {
    std::string all;
    for (const Term& operand : operands)
      all += text(all.empty() ? " of " : " and ", graph::describe(operand.shape()));
    rethrow_after(text(name, all, ": "));
  }
}

}  // namespace hl::operations
