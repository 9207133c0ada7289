// The kernels for an objective with derivatives: how they divide their work, and their source.
#pragma once

#include "fused/equation.hpp"
#include "fused/layout.hpp"

namespace hl::fused::derivatives {

struct EquationProgram {
  /// Throws Obstacle if the network is too large for that GPU.
  EquationProgram(Equation equation, i64 batch, const Hardware& hardware);

  Plan plan;
  std::string source;  ///< It defines `derivatives_pass`.
};

}  // namespace hl::fused::derivatives
