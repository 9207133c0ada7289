#pragma once

#include "hotloop/layers.hpp"
#include "kernels/catalog.hpp"

namespace hl {

struct Activation::Function {
  AnyActivation math;
};

}  // namespace hl
