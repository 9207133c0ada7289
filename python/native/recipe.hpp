// The dataclasses of the Python package as the library's settings, and the library's results as dataclasses.
#pragma once

#include "hotloop/trainer.hpp"
#include "module.hpp"

namespace hl::python {

Loss loss_of(nb::handle loss);
AnyOptimizer optimizer_of(nb::handle optimizer);
TrainerOptions options_of(const nb::dict& options);

nb::object object_of(const Metrics& metrics);
nb::object object_of(const Epoch& epoch);
nb::object object_of(const std::optional<Epoch>& epoch);
nb::list object_of(const std::vector<Epoch>& epochs);

/// Binds what a trainer and a population both tell of where they run.
template <class T>
void bind_placement(nb::class_<T>& bound) {
  bound.def_prop_ro("device", [](const T& self) { return to_string(self.device()); })
      .def_prop_ro("executor", [](const T& self) { return to_string(self.executor()); })
      .def_prop_ro("precision", [](const T& self) { return to_string(self.precision()); })
      .def_prop_ro("executor_reason", [](const T& self) { return self.executor_reason(); });
}

}  // namespace hl::python
