#pragma once

#include "hotloop/norms.hpp"
#include "kernels/catalog.hpp"

namespace hl {

struct RowLayer::Function {
  AnyRowFunction math;
  LayerDescription description;
  std::optional<std::int64_t> width{};
  int parameters = 0;  ///< A gain, then a bias.
};

}  // namespace hl
