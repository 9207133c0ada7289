// The lists of scalar structs. Adding one here gives it a CPU loop and a CUDA kernel.
#pragma once

#include <variant>

#include "math/activations.hpp"
#include "math/arithmetic.hpp"
#include "math/losses.hpp"
#include "math/optimizers.hpp"
#include "math/random.hpp"
#include "math/schedules.hpp"

namespace hl {

using AnyActivation = std::variant<math::ReLU, math::Sigmoid, math::Tanh>;
using AnyArithmetic = std::variant<math::Add, math::Subtract, math::Multiply, math::Divide>;
using AnyDistribution = std::variant<math::Uniform, math::Normal>;
using AnyLoss = std::variant<math::CrossEntropy, math::MSE>;
using AnyRule = std::variant<math::SGD, math::Adam>;
using AnySchedule = std::variant<math::Constant, math::Cosine>;

template <class... Structs>
const char* name_of(const std::variant<Structs...>& any) {
  return std::visit([](const auto& chosen) { return chosen.kName; }, any);
}

inline bool takes_labels(const AnyLoss& loss) {
  return std::visit([](const auto& chosen) { return chosen.kTakesLabels; }, loss);
}

inline int slots_of(const AnyRule& rule) {
  return std::visit([](const auto& chosen) { return chosen.kSlots; }, rule);
}

}  // namespace hl
