#pragma once

#include "hotloop/activations.hpp"
#include "kernels/catalog.hpp"

namespace hl {

using detail::ActivationMath;

struct detail::ActivationMath {
  [[nodiscard]] static const ActivationMath& of(const Activation& layer) { return *layer.function_; }

  AnyActivation math;
  std::vector<double> arguments{};
};

}  // namespace hl
