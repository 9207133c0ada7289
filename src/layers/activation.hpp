#pragma once

#include "hotloop/activations.hpp"
#include "kernels/catalog.hpp"

namespace hl {

struct detail::ActivationMath {
  /// The library's activation of this kind, which must be one of math::Activations.
  [[nodiscard]] static AnyLayer layer(const LayerDescription& description) {
    return Activation(description.kind, description.arguments);
  }

  AnyActivation math;
  std::vector<double> arguments{};
};

}  // namespace hl
