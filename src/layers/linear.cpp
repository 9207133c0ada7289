#include "layers/linear.hpp"

#include <cmath>

#include "hotloop/error.hpp"
#include "hotloop/layers.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// Checks the tensors of one call against the layer and its input.
class Checker {
 public:
  Checker(const Linear& layer, const char* pass, const Tensor& input)
      : layer_(layer), operation_(text(layer.name(), " ", pass)), input_(input) {
    require_float(operation_, input);
    matrix("input", input, layer.inputs());
  }

  void matrix(std::string_view role, const Tensor& tensor, std::int64_t width) const {
    const std::int64_t rows = input_.rank() > 0 ? input_.size(0) : 1;
    require_packed(operation_, role, tensor, {rows, width}, input_.dtype(), input_.device());
  }

  void parameters(std::string_view role, const std::vector<Tensor>& tensors, DType dtype) const {
    const std::vector<ParameterSpec> specs = layer_.parameters();
    if (tensors.size() != specs.size()) {
      throw ValueError(text(operation_, ": needs ", specs.size(), " ", role, "s, but got ", tensors.size()));
    }
    for (std::size_t i = 0; i < specs.size(); ++i) {
      require_packed(operation_, text(specs[i].name, " ", role), tensors[i], specs[i].shape, dtype,
                     input_.device());
    }
  }

 private:
  const Linear& layer_;
  std::string operation_;
  const Tensor& input_;
};

}  // namespace

Linear::Linear(std::int64_t inputs, std::int64_t outputs, LinearOptions options)
    : inputs_(inputs), outputs_(outputs), options_(options) {
  if (inputs < 1 || outputs < 1) throw ValueError(text(name(), ": both widths must be at least 1"));
}

std::string Linear::name() const { return text("Linear(", inputs_, ", ", outputs_, ")"); }

std::vector<ParameterSpec> Linear::parameters() const {
  const float bound = 1.0F / std::sqrt(static_cast<float>(inputs_));
  const auto uniform = [bound](const Tensor& values, std::uint64_t seed) {
    values.copy_from(Tensor::uniform(values.shape(), -bound, bound, seed, values.device()));
  };
  std::vector<ParameterSpec> specs{{"weight", {outputs_, inputs_}, uniform}};
  if (has_bias()) specs.push_back({"bias", {outputs_}, uniform});
  return specs;
}

void Linear::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  const Checker check(*this, "forward", input);
  check.matrix("output", output, outputs_);
  check.parameters("parameter", context.parameters, input.dtype());
  linear::forward(context, input, output, /*relu=*/false);
}

void Linear::backward(const LayerContext& context, const Tensor& input, const Tensor& /*output*/,
                      const Tensor& output_gradient, const Tensor& input_gradient) const {
  const Checker check(*this, "backward", input);
  check.matrix("output gradient", output_gradient, outputs_);
  check.parameters("parameter", context.parameters, input.dtype());
  if (input_gradient.defined()) check.matrix("input gradient", input_gradient, inputs_);
  if (!context.gradients.empty()) {
    check.parameters("gradient", context.gradients, DType::F32);
    linear::weight_gradient(context, input, output_gradient, context.gradients[0]);
    linear::bias_gradient(context, output_gradient);
  }
  if (input_gradient.defined()) linear::input_gradient(context, output_gradient, input_gradient);
}

}  // namespace hl
