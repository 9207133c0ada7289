// What models share with modules and objectives.
#pragma once

#include "hotloop/sequential.hpp"
#include "tensors.hpp"

namespace hl::python {

/// From a hotloop.init.Initializer or None.
Initializer initializer_of(nb::handle chosen);

/// Of a Sequential or an Objective.
template <class Owner>
nb::dict parameters_of(const Owner& owner) {
  nb::dict named;
  for (const Parameter& parameter : released([&] { return owner.parameters(); }))
    named[parameter.name.c_str()] = tensor_object(parameter.value);
  return named;
}

}  // namespace hl::python
