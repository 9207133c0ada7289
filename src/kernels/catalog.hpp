// The lists of scalar structs. Adding one here gives it a CPU loop, a CUDA kernel and a place in the fused
// ones.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>

#include "hotloop/custom.hpp"
#include "math/activations.hpp"
#include "math/arithmetic.hpp"
#include "math/losses.hpp"
#include "math/optimizers.hpp"
#include "math/random.hpp"
#include "math/row_functions.hpp"
#include "math/schedules.hpp"

namespace hl {

/// A user's struct. The CPU calls its loops, and a GPU compiles its text.
struct Custom {
  static constexpr bool kTakesLabels = false;
  static constexpr bool kDerivativeFromOutput = false;
  std::shared_ptr<const detail::Function> function;
};

using AnyActivation =
    std::variant<math::ReLU, math::Sigmoid, math::Tanh, math::LeakyReLU, math::ELU, math::GELU,
                 math::GELUTanh, math::SiLU, math::Softplus, math::Mish, math::Sine, Custom>;
using AnyArithmetic = std::variant<math::Add, math::Subtract, math::Multiply, math::Divide>;
using AnyDistribution = std::variant<math::Uniform, math::Normal>;
using AnyLoss = std::variant<math::CrossEntropy, math::MSE, math::SoftCrossEntropy, math::L1, math::Huber,
                             math::BinaryCrossEntropy, math::GivenGradient, Custom>;
using AnyRowFunction = std::variant<math::Normalize, math::Softmax, math::LogSoftmax>;
using AnyRule = std::variant<math::SGD, math::Adam, math::RMSprop>;
using AnySchedule = std::variant<math::Constant, math::Cosine, math::StepDecay, math::OneCycle>;

// The commonest have tuned kernels besides.
using PlainActivation = std::variant<math::ReLU, math::Sigmoid, math::Tanh>;
using PlainLoss = std::variant<math::CrossEntropy, math::MSE>;

/// The struct as a member of a shorter list, if it is one.
template <class Shorter, class... Structs>
std::optional<Shorter> narrowed_to(const std::variant<Structs...>& any) {
  return std::visit(
      []<class Struct>(const Struct& chosen) -> std::optional<Shorter> {
        if constexpr (std::is_constructible_v<Shorter, Struct>) return chosen;
        return std::nullopt;
      },
      any);
}

/// Calls `body` with the struct, unless it is Custom.
template <class Body, class... Structs>
void visit_built_in(const std::variant<Structs...>& any, Body body) {
  std::visit(
      [&]<class Struct>(const Struct& chosen) {
        if constexpr (!std::is_same_v<Struct, Custom>) body(chosen);
      },
      any);
}

template <class... Structs>
std::string name_of(const std::variant<Structs...>& any) {
  return std::visit(
      []<class Struct>(const Struct& chosen) -> std::string {
        if constexpr (std::is_same_v<Struct, Custom>) {
          return chosen.function->name;
        } else {
          return Struct::kName;
        }
      },
      any);
}

inline bool takes_labels(const AnyLoss& loss) {
  return std::visit([](const auto& chosen) { return chosen.kTakesLabels; }, loss);
}

/// Whether rows differ in weight even where the data set gives them none.
inline bool weighs_rows(const AnyLoss& loss) { return std::holds_alternative<math::SoftCrossEntropy>(loss); }

inline bool derivative_from_output(const AnyActivation& activation) {
  return std::visit([](const auto& chosen) { return chosen.kDerivativeFromOutput; }, activation);
}

inline int slots_of(const AnyRule& rule) {
  return std::visit([](const auto& chosen) { return chosen.kSlots; }, rule);
}

}  // namespace hl
