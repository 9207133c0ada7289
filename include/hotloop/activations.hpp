// Activations, by PyTorch's definitions.
#pragma once

#include <memory>

#include "hotloop/custom.hpp"
#include "hotloop/layer.hpp"

namespace hl {

namespace detail {
struct ActivationMath;
}

/// A function applied to each element.
class Activation : public detail::BuiltIn {
 public:
  /// Your own: a HOTLOOP_FUNCTION with `float value(float x)` and `float derivative(float x, float y)`, where
  /// y is the value at x.
  template <detail::Scalar F>
    requires requires(const F f) { f.value(0.0F); }
  explicit Activation(const F& function) : Activation(detail::Function::of(function)) {}

  /// Applies the function to an fp32 or bf16 tensor of any shape.
  [[nodiscard]] Tensor operator()(const Tensor& x) const;
  template <std::same_as<Var> Symbolic>
  [[nodiscard]] Symbolic operator()(const Symbolic& x) const {
    return detail::apply_layer(*this, x);
  }

  [[nodiscard]] std::string name() const final;
  [[nodiscard]] LayerDescription description() const final;
  std::size_t lower(detail::graph::Graph& graph, const std::vector<std::size_t>& inputs) const final;

 protected:
  /// One of the library's.
  Activation(const std::string& kind, const std::vector<double>& settings);

 private:
  friend struct detail::ActivationMath;
  explicit Activation(const detail::Function& function);
  template <detail::Scalar F>
  friend void register_activation();
  static void register_function(detail::Function function);

  std::shared_ptr<const detail::ActivationMath> function_;
};

/// Lets a model file hold Activation(F).
template <detail::Scalar F>
void register_activation() {
  Activation::register_function(detail::Function::of(F{}));
}

struct ReLU final : Activation {
  ReLU() : Activation("ReLU", {}) {}
};

struct LeakyReLU final : Activation {
  explicit LeakyReLU(double slope = 0.01) : Activation("LeakyReLU", {slope}) {}
};

struct ELU final : Activation {
  explicit ELU(double alpha = 1.0) : Activation("ELU", {alpha}) {}
};

/// The exact form, with erf.
struct GELU final : Activation {
  GELU() : Activation("GELU", {}) {}
};

/// PyTorch's GELU(approximate="tanh").
struct GELUTanh final : Activation {
  GELUTanh() : Activation("GELUTanh", {}) {}
};

struct SiLU final : Activation {
  SiLU() : Activation("SiLU", {}) {}
};

struct Softplus final : Activation {
  explicit Softplus(double beta = 1.0) : Activation("Softplus", {beta}) {}
};

struct Mish final : Activation {
  Mish() : Activation("Mish", {}) {}
};

struct Sigmoid final : Activation {
  Sigmoid() : Activation("Sigmoid", {}) {}
};

struct Tanh final : Activation {
  Tanh() : Activation("Tanh", {}) {}
};

/// sin(frequency * x). A SIREN uses 30, with init::siren.
struct Sine final : Activation {
  explicit Sine(double frequency = 1.0) : Activation("Sine", {frequency}) {}
};

}  // namespace hl
