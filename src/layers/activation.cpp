#include "layers/activation.hpp"

#include <algorithm>
#include <limits>

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "layers/calls.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// The prefix keeps a user's "Sine" apart from ours.
std::string kind_of(const detail::Function& function) { return text("Function:", function.name); }

float checked_slope(double slope) {
  require_setting(slope >= 0.0 && slope <= std::numeric_limits<float>::max(), "LeakyReLU", "the slope",
                  "finite and not negative", slope);
  return static_cast<float>(slope);
}

}  // namespace

Activation::Activation(const ActivationMath& function)
    : function_(std::make_shared<const ActivationMath>(function)) {}

// A description holds a user's settings as the words that they are stored in.
Activation::Activation(const detail::Function& function)
    : Activation(ActivationMath{Custom{std::make_shared<const detail::Function>(function)},
                                {function.settings.begin(), function.settings.end()}}) {}

void Activation::register_function(detail::Function function) {
  const std::string kind = kind_of(function);
  register_layer(kind, [pattern = std::move(function)](const LayerDescription& description) -> AnyLayer {
    const std::vector<double>& words = description.arguments;
    const auto is_word = [](double word) { return word >= 0.0 && word < 0x1p32 && word == std::floor(word); };
    if (words.size() != pattern.settings.size() || !std::ranges::all_of(words, is_word)) {
      throw ValueError(text(pattern.name, ": the settings are not those of the struct that was registered"));
    }
    detail::Function made = pattern;
    std::ranges::transform(words, made.settings.begin(),
                           [](double word) { return static_cast<std::uint32_t>(word); });
    return Activation(made);
  });
}

Tensor Activation::operator()(const Tensor& x) const {
  require_float(name(), x);
  Tensor result = Tensor::empty(x.shape(), x.dtype(), x.device());
  ops::activate(function_->math, x, result);
  return result;
}

std::string Activation::name() const {
  const bool plain = function_->arguments.empty() || std::holds_alternative<Custom>(function_->math);
  return plain ? name_of(function_->math) : text(name_of(function_->math), "(", function_->arguments[0], ")");
}

LayerDescription Activation::description() const {
  const auto* own = std::get_if<Custom>(&function_->math);
  return {own != nullptr ? kind_of(*own->function) : name_of(function_->math), function_->arguments};
}

void Activation::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  check_forward(*this, context, input, output);
  ops::activate(function_->math, input, output);
}

void Activation::backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                          const Tensor& output_gradient, const Tensor& input_gradient) const {
  check_backward(*this, context, input, output, output_gradient, input_gradient);
  if (input_gradient.defined())
    ops::activation_backward(function_->math, input, output, output_gradient, input_gradient);
}

ReLU::ReLU() : Activation(ActivationMath{math::ReLU{}}) {}
LeakyReLU::LeakyReLU(double slope)
    : Activation(ActivationMath{math::LeakyReLU{checked_slope(slope)}, {slope}}) {}
ELU::ELU(double alpha)
    : Activation(ActivationMath{math::ELU{positive_setting("ELU", "alpha", alpha)}, {alpha}}) {}
GELU::GELU() : Activation(ActivationMath{math::GELU{}}) {}
GELUTanh::GELUTanh() : Activation(ActivationMath{math::GELUTanh{}}) {}
SiLU::SiLU() : Activation(ActivationMath{math::SiLU{}}) {}
Softplus::Softplus(double beta)
    : Activation(ActivationMath{math::Softplus{positive_setting("Softplus", "beta", beta)}, {beta}}) {}
Mish::Mish() : Activation(ActivationMath{math::Mish{}}) {}
Sigmoid::Sigmoid() : Activation(ActivationMath{math::Sigmoid{}}) {}
Tanh::Tanh() : Activation(ActivationMath{math::Tanh{}}) {}
Sine::Sine(double frequency)
    : Activation(
          ActivationMath{math::Sine{positive_setting("Sine", "the frequency", frequency)}, {frequency}}) {}

}  // namespace hl
