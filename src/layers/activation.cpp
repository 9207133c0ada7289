#include "layers/activation.hpp"

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// `tensor` is a packed matrix like `input`.
void require_like_input(const std::string& operation, std::string_view role, const Tensor& tensor,
                        const Tensor& input) {
  require_float(operation, input);
  if (input.rank() != 2) {
    throw ShapeError(text(operation, ": the input must be [rows, width], but is ", to_string(input.shape())));
  }
  require_packed(operation, role, tensor, input.shape(), input.dtype(), input.device());
}

}  // namespace

Activation::Activation(const Function& function) : function_(std::make_shared<const Function>(function)) {}

std::string Activation::name() const { return name_of(function_->math); }

void Activation::forward(const LayerContext& /*context*/, const Tensor& input, const Tensor& output) const {
  require_like_input(name() + " forward", "output", output, input);
  ops::activate(function_->math, input, output);
}

void Activation::backward(const LayerContext& /*context*/, const Tensor& input, const Tensor& output,
                          const Tensor& output_gradient, const Tensor& input_gradient) const {
  if (!input_gradient.defined()) return;
  const std::string operation = name() + " backward";
  require_like_input(operation, "input", input, input);
  require_like_input(operation, "output", output, input);
  require_like_input(operation, "output gradient", output_gradient, input);
  require_like_input(operation, "input gradient", input_gradient, input);
  ops::activation_backward(function_->math, input, output, output_gradient, input_gradient);
}

ReLU::ReLU() : Activation({math::ReLU{}}) {}
Sigmoid::Sigmoid() : Activation({math::Sigmoid{}}) {}
Tanh::Tanh() : Activation({math::Tanh{}}) {}

}  // namespace hl
