#pragma once

#include "hotloop/layers.hpp"
#include "math/random.hpp"

namespace hl {

inline math::Dropout math_of(const Dropout& layer) {
  return {static_cast<float>(layer.rate()), static_cast<float>(1.0 / (1.0 - layer.rate()))};
}

}  // namespace hl
