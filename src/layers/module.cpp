// The public face of tracing: Var, Module and Objective.
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "hotloop/objective.hpp"
#include "layers/traced.hpp"
#include "operations/operation.hpp"
#include "tensor/text.hpp"

namespace hl {

using detail::Trace;

detail::Operand detail::call(std::string_view operation, const std::vector<Operand>& operands,
                             const std::vector<double>& arguments) {
  if (std::ranges::none_of(operands,
                           [](const Operand& operand) { return std::holds_alternative<Var>(operand); }))
    return operations::run(operation, operands, arguments);
  return Trace::current(operation).call(operation, operands, arguments);
}

std::int64_t Var::size(int axis) const {
  if (axis < -rank() || axis >= rank())
    throw ShapeError(text("size: ", Trace::describe(*this), " has no axis ", axis));
  const std::int64_t extent = shape_[axis < 0 ? axis + rank() : axis];
  if (extent == kRows)
    throw ShapeError(text("size: the rows of ", Trace::describe(*this),
                          " have no number yet. Use mean, or in a shape kRows"));
  return extent;
}

Var Var::reshape(const Shape& shape) const {
  return detail::result_of("reshape", {shape.begin(), shape.end()}, *this);
}
Var Var::slice(int axis, std::int64_t begin, std::int64_t end) const {
  return detail::result_of("slice", detail::numbers(axis, begin, end), *this);
}
Var Var::transpose(int first, int second) const {
  return detail::result_of("transpose", detail::numbers(first, second), *this);
}
Var::operator bool() const { return item() != 0.0; }

double Var::item() const {
  throw ValueError(text(
      Trace::describe(*this),
      " has no elements while the graph is built, so the program cannot read it or branch on it. Use where"));
}

AnyLayer detail::traced_layer(std::string name, std::optional<std::int64_t> input_width,
                              std::function<Var(Var)> forward) {
  Untraced layer(std::move(name), [forward = std::move(forward)](const std::vector<Var>& inputs) {
    return forward(inputs[0]);
  });
  return input_width ? AnyLayer(layer.on({*input_width})) : AnyLayer(std::move(layer));
}

std::string Module::name() const {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(typeid(*this).name(), nullptr, nullptr, nullptr), std::free);
  std::string whole = plain ? plain.get() : "Module";
  whole = whole.substr(0, whole.find('<'));
  return whole.substr(whole.rfind(':') + 1);
}

Var Module::parameter(const std::string& name, const Shape& shape, const Initializer& initialize, Role role) {
  return Trace::current("parameter").parameter({name, shape, initialize, role});
}

Var Module::layer(const std::string& name, const AnyLayer& inner, const Var& x) {
  return Trace::current(inner->name()).layer(name, inner, x);
}
Var detail::apply_layer(const AnyLayer& layer, const Var& x) { return Module::layer("", layer, x); }
Var frozen(const Sequential& model, const Var& x) {
  return Trace::current("frozen").layer("", model, x, /*is_frozen=*/true);
}

void Objective::require_widths(std::size_t needed, std::size_t given) {
  if (needed != given)
    throw ValueError(
        text("Objective: the function takes ", needed, " inputs, but there are ", given, " widths"));
}

Sequential Objective::trace(const std::vector<std::int64_t>& widths, const OfVector& loss) {
  if (widths.empty()) throw ValueError("Objective: needs at least one input");
  std::vector<Shape> inputs;
  inputs.reserve(widths.size());
  for (const std::int64_t width : widths) inputs.push_back({width});
  return Sequential{Traced::of("Objective", inputs, loss, /*is_objective=*/true)};
}

}  // namespace hl
