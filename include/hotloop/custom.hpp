// Scalar math of your own, as an activation or a loss. docs/extending.md has examples.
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

namespace hl::detail {

template <class F>
concept Scalar = std::is_trivially_copyable_v<F> && alignof(F) <= 4 && requires(const F f, float x) {
  F::kSource;
  { f.derivative(x, x) } -> std::convertible_to<float>;
};

/// A HOTLOOP_FUNCTION without its type. Not for use outside the library.
struct Function {
  using Loop = void (*)(const Function& self, const float* a, const float* b, float* out, std::int64_t count);

  std::string name;
  std::string source;
  std::vector<std::uint32_t> settings;
  Loop value;  ///< An activation's ignores `b`.
  Loop derivative;

  template <Scalar F>
  [[nodiscard]] F restored() const {
    F function{};
    if constexpr (!std::is_empty_v<F>) std::memcpy(static_cast<void*>(&function), settings.data(), sizeof(F));
    return function;
  }

  template <Scalar F>
  static Function of(const F& function) {
    Function made{F::kName, F::kSource, {}, loop<F, false>, loop<F, true>};
    if constexpr (!std::is_empty_v<F>) {
      made.settings.resize((sizeof(F) + 3) / 4);
      std::memcpy(made.settings.data(), &function, sizeof(F));
    }
    return made;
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
