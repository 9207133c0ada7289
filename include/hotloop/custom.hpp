// Scalar math of your own, as an activation, a loss or an optimizer. docs/extending.md has examples.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

/// Defines a struct with the given members, and keeps their text so that it can be compiled for a GPU when
/// the program runs. The members are 32-bit settings and const functions. They see <cmath> and nothing else.
#define HOTLOOP_FUNCTION(Name, ...)                      \
  struct Name {                                          \
    static constexpr const char* kName = #Name;          \
    static constexpr const char* kSource = #__VA_ARGS__; \
    __VA_ARGS__                                          \
  }

namespace hl {

/// What the rule of a CustomOptimizer knows of an update.
struct UpdateStep {
  float lr;  ///< With the schedule applied.
  float weight_decay;
  float number;  ///< Counted from 1.
};

}  // namespace hl

namespace hl::detail {

template <class F>
concept Portable = std::is_trivially_copyable_v<F> && alignof(F) <= 4 && requires { F::kSource; };

template <class F>
concept Scalar = Portable<F> && requires(const F f, float x) {
  { f.derivative(x, x) } -> std::convertible_to<float>;
};

template <class F>
concept Rule = Portable<F> && F::kSlots >= 0 && F::kSlots <= 8 &&
               requires(const F f, UpdateStep step, float x, float* state) { f.update(step, x, x, state); };

/// A HOTLOOP_FUNCTION without its type. Not for use outside the library.
struct Function {
  using Loop = void (*)(const Function& self, const float* a, const float* b, float* out, std::int64_t count);
  /// A weight's numbers lie `stride` apart in `slots`.
  using UpdateLoop = void (*)(const Function& self, UpdateStep step, float scale, const float* gradients,
                              float* weights, float* slots, std::int64_t stride, std::int64_t count);

  std::string name;
  std::string source;
  std::vector<std::uint32_t> settings{};
  Loop value = nullptr;  ///< An activation's ignores `b`.
  Loop derivative = nullptr;
  UpdateLoop update = nullptr;
  int slots = 0;

  template <Portable F>
  [[nodiscard]] F restored() const {
    F function{};
    if constexpr (!std::is_empty_v<F>) std::memcpy(static_cast<void*>(&function), settings.data(), sizeof(F));
    return function;
  }

  template <Portable F>
  static Function of(const F& function) {
    Function made{F::kName, F::kSource};
    if constexpr (!std::is_empty_v<F>) {
      made.settings.resize((sizeof(F) + 3) / 4);
      std::memcpy(made.settings.data(), &function, sizeof(F));
    }
    if constexpr (Scalar<F>) {
      made.value = loop<F, false>;
      made.derivative = loop<F, true>;
    } else {
      made.update = update_loop<F>;
      made.slots = F::kSlots > 0 ? F::kSlots : 1;
    }
    return made;
  }

  template <Rule F>
  static void update_loop(const Function& self, UpdateStep step, float scale, const float* gradients,
                          float* weights, float* slots, std::int64_t stride, std::int64_t count) {
    const F function = self.restored<F>();
    for (std::int64_t i = 0; i < count; ++i) {
      float state[F::kSlots + 1]{};
      for (int s = 0; s < F::kSlots; ++s) state[s] = slots[s * stride + i];
      function.update(step, scale * gradients[i], weights[i], state);
      for (int s = 0; s < F::kSlots; ++s) slots[s * stride + i] = state[s];
    }
  }

  template <Scalar F, bool kDerivative>
  static void loop(const Function& self, const float* a, const float* b, float* out, std::int64_t count) {
    const F function = self.restored<F>();
    for (std::int64_t i = 0; i < count; ++i) {
      if constexpr (kDerivative) {
        out[i] = function.derivative(a[i], b[i]);
      } else if constexpr (requires { function.value(a[i]); }) {
        out[i] = function.value(a[i]);
      } else {
        out[i] = function.value(a[i], b[i]);
      }
    }
  }
};

}  // namespace hl::detail
