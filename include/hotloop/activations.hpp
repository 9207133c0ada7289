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
class Activation : public Layer {
 public:
  /// Your own: a HOTLOOP_FUNCTION with `float value(float x)` and `float derivative(float x, float y)`, where
  /// y is the value at x.
  template <detail::Scalar F>
    requires requires(const F f) { f.value(0.0F); }
  explicit Activation(const F& function) : Activation(detail::Function::of(function)) {}

  /// Applies the function to an fp32 or bf16 tensor of any shape.
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  [[nodiscard]] std::string name() const final;
  [[nodiscard]] LayerDescription description() const final;
  void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const final;
  void backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                const Tensor& output_gradient, const Tensor& input_gradient) const final;

 protected:
  explicit Activation(const detail::ActivationMath& function);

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
  ReLU();
};

struct LeakyReLU final : Activation {
  explicit LeakyReLU(double slope = 0.01);
};

struct ELU final : Activation {
  explicit ELU(double alpha = 1.0);
};

/// The exact form, with erf.
struct GELU final : Activation {
  GELU();
};

/// PyTorch's GELU(approximate="tanh").
struct GELUTanh final : Activation {
  GELUTanh();
};

struct SiLU final : Activation {
  SiLU();
};

struct Softplus final : Activation {
  explicit Softplus(double beta = 1.0);
};

struct Mish final : Activation {
  Mish();
};

struct Sigmoid final : Activation {
  Sigmoid();
};

struct Tanh final : Activation {
  Tanh();
};

/// sin(frequency * x). A SIREN uses 30, with init::siren.
struct Sine final : Activation {
  explicit Sine(double frequency = 1.0);
};

}  // namespace hl
