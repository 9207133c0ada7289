// Reads an objective with derivatives as one network, and scalar code for each row around it.
#pragma once

#include "fused/derivatives/plan.hpp"
#include "fused/scalar_code.hpp"
#include "layers/model_storage.hpp"

namespace hl::fused::derivatives {

/// A value of the network, or a derivative of one. An activation s takes a derivative's z to s' z, plus s''
/// times the products of its `pairs`.
struct Channel {
  int value;                               ///< The channel that it is a derivative of; or itself.
  std::vector<std::pair<int, int>> pairs;  ///< Of first derivatives. Only a second derivative has any.
  Lines inputs;                            ///< Of the first layer.

  bool operator==(const Channel&) const = default;
};

struct Equation {
  Shapes shapes{};
  ScalarCode code{};
  std::vector<Channel> channels{};

  // The leaves.
  Lines columns{};  ///< Of all parts of a row.
  Lines scalars{};
  Lines results{};  ///< [channel][output], without the last biases.
  Line preactivation = 0;

  Lines activations{};  ///< Of each hidden level, from `preactivation`.
  Line loss = 0;        ///< Of a row.
};

/// Throws Obstacle if the objective has another form.
[[nodiscard]] Equation match(const ModelStorage& objective, const std::vector<math::Treatment>& treatments);

}  // namespace hl::fused::derivatives
