// Any one of the scalar structs of a kind. A struct in one of math/'s lists gets a CPU loop, a CUDA kernel
// and a place in the fused ones.
#pragma once

#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>

#include "hotloop/custom.hpp"
#include "hotloop/error.hpp"
#include "math/activations.hpp"
#include "math/arithmetic.hpp"
#include "math/losses.hpp"
#include "math/optimizers.hpp"
#include "math/random.hpp"
#include "math/row_functions.hpp"
#include "math/schedules.hpp"
#include "tensor/checks.hpp"

namespace hl {

/// A user's struct. The CPU calls its loops, and a GPU compiles its text.
struct Custom : math::PlainRates {
  static constexpr bool kTakesLabels = false;
  static constexpr bool kDerivativeFromOutput = false;
  std::shared_ptr<const detail::Function> function;

  static Custom of(detail::Function own) {
    return {{}, std::make_shared<const detail::Function>(std::move(own))};
  }
};

template <class... Structs>
std::variant<Structs..., Custom> one_of(math::TypeList<Structs...>);

using AnyActivation = decltype(one_of(math::Activations{}));
using AnyArithmetic = std::variant<math::Add, math::Subtract, math::Multiply, math::Divide>;
using AnyDistribution = std::variant<math::Uniform, math::Normal>;
using AnyLoss = decltype(one_of(math::Losses{}));
using AnyRowFunction = std::variant<math::Normalize, math::Softmax, math::LogSoftmax>;
using AnyRule = decltype(one_of(math::Rules{}));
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

/// The struct of the list that has this name, if there is one. `value_of(name)` gives each of its settings in
/// turn. Throws ValueError for one that makes no sense.
template <class... Structs, class ValueOf>
std::optional<std::variant<Structs..., Custom>> make_named(math::TypeList<Structs...> /*list*/,
                                                           const std::string& name, ValueOf value_of) {
  std::optional<std::variant<Structs..., Custom>> made;
  const auto attempt = [&]<class Struct>(Struct own) {
    if (name != Struct::kName) return;
    if constexpr (requires { Struct::kSettings; }) {
      std::array<float, std::size(Struct::kSettings)> values{};
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = checked_setting(name, Struct::kSettings[i], value_of(Struct::kSettings[i].name));
      own = std::bit_cast<Struct>(values);
    }
    if constexpr (requires { own.conflict(); }) {
      if (own.conflict() != nullptr) throw ValueError(name + ": " + own.conflict());
    }
    made = own;
  };
  (attempt(Structs{}), ...);
  return made;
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
  const auto* own = std::get_if<Custom>(&rule);
  int slots = own != nullptr ? own->function->slots : 0;
  visit_built_in(rule, [&](const auto& chosen) { slots = chosen.kSlots; });
  return slots;
}

}  // namespace hl
