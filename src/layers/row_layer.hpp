#pragma once

#include "hotloop/norms.hpp"
#include "kernels/catalog.hpp"

namespace hl {

using detail::RowLayer;
using detail::RowMath;

struct detail::RowMath {
  [[nodiscard]] static const RowMath& of(const RowLayer& layer) { return *layer.function_; }

  AnyRowFunction math;
  LayerDescription description;
  std::optional<std::int64_t> width{};
  int parameters = 0;  ///< A gain, then a bias.
};

}  // namespace hl
