#pragma once

#include "hotloop/activations.hpp"
#include "kernels/catalog.hpp"

namespace hl {

struct Activation::Function {
  AnyActivation math;
  std::vector<double> arguments{};
};

}  // namespace hl
