// Operations on Vars and tensors, modules and objectives.
//
// A trace runs with the GIL, on the thread that began it. Only a layer that waits to be traced holds Python
// code, and no model keeps such a layer, so that code is also copied and dropped with the GIL.
#include <algorithm>

#include "hotloop/objective.hpp"
#include "models.hpp"
#include "streams.hpp"
#include "tensors.hpp"

namespace hl::python {
namespace {

using detail::Operand;

nb::object var_object(Var x) { return make("Var", std::move(x)); }

/// From a Var, a Tensor, a float or what Borrowed takes, which `arrays` then keeps alive.
Operand operand_of(nb::handle given, std::vector<Borrowed>& arrays) {
  if (nb::isinstance<Var>(given)) return nb::cast<Var>(given);
  if (nb::isinstance<Tensor>(given)) return nb::cast<Tensor>(given);
  if (nb::isinstance<nb::float_>(given)) return nb::cast<double>(given);
  return arrays.emplace_back(given).tensor;
}

/// Runs on the GPU if a tensor is there.
Tensor run(const std::string& name, std::vector<Operand> operands, const std::vector<double>& arguments) {
  Device device = Device::cpu();
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand); tensor != nullptr && device.is_cpu())
      device = tensor->device();
  }
  return finished(device, [&] {
    for (Operand& operand : operands) {
      if (auto* tensor = std::get_if<Tensor>(&operand)) *tensor = tensor->to(device);
    }
    return std::get<Tensor>(detail::call(name, operands, arguments));
  });
}

nb::object call(const std::string& name, const nb::list& given, nb::handle settings) {
  const auto arguments = convert<std::vector<double>>(settings, (name + ": the arguments").c_str());
  std::vector<Borrowed> arrays;
  std::vector<Operand> operands;
  for (const nb::handle one : given) operands.push_back(operand_of(one, arrays));
  if (std::ranges::none_of(operands, [](const Operand& own) { return std::holds_alternative<Var>(own); }))
    return tensor_object(run(name, std::move(operands), arguments));
  return var_object(std::get<Var>(detail::call(name, operands, arguments)));
}

void update(const Tensor& x, char sign, nb::handle given) {
  std::vector<Borrowed> arrays;
  const Operand operand = operand_of(given, arrays);
  finished(x.device(), [&] {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) {
      detail::update_in_place(x, sign, tensor->to(x.device()));
    } else {
      detail::update_in_place(x, sign, std::get<double>(operand));
    }
    return true;
  });
}

/// `forward` takes a hotloop.Var and gives a native one.
AnyLayer traced_layer(const std::string& name, nb::handle input_width, const nb::object& forward) {
  return detail::traced_layer(
      name, convert<std::optional<std::int64_t>>(input_width, (name + ": input_width").c_str()),
      [forward](Var x) { return nb::cast<Var>(call_python(forward, var_object(std::move(x)))); });
}

/// `loss` takes a list of hotloop.Vars and gives a native one.
Objective objective(nb::handle widths, nb::handle loss) {
  const auto traced = [loss](const std::vector<Var>& inputs) {
    nb::list objects;
    for (const Var& input : inputs) objects.append(var_object(input));
    return nb::cast<Var>(call_python(loss, objects));
  };
  return {convert<std::vector<std::int64_t>>(widths, "Objective: the list of widths"), traced};
}

nb::object parameter(const std::string& name, nb::handle shape, nb::handle initializer, nb::handle fixed) {
  return var_object(Module::parameter(name, convert<Shape>(shape, "a parameter's shape"),
                                      initializer_of(initializer),
                                      convert<bool>(fixed, "fixed") ? Role::Fixed : Role::Trained));
}

}  // namespace

void bind_tracing(nb::module_& module) {
  module.attr("ROWS") = kRows;
  nb::class_<Var>(module, "Var").def_prop_ro("shape", &Var::shape);
  module.def("call", call);
  module.def("update", update);
  module.def("traced_layer", traced_layer, nb::arg(), nb::arg().none(), nb::arg());
  module.def("parameter", parameter, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none());
  module.def("apply_layer", [](const std::string& name, const AnyLayer& layer, const Var& x) {
    return var_object(Module::layer(name, layer, x));
  });
  module.def("frozen", [](const Sequential& model, const Var& x) { return var_object(frozen(model, x)); });
  nb::class_<Objective>(module, "Objective")
      .def_prop_ro("input_scale", &Objective::input_scale)
      .def("parameters", parameters_of<Objective>);
  module.def("objective", objective, nb::arg().none(), nb::arg());
}

}  // namespace hl::python
