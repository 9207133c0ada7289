#include "hotloop/layers.hpp"

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "layers/calls.hpp"
#include "layers/chain.hpp"
#include "tensor/text.hpp"

namespace hl {

Residual::Residual(std::initializer_list<AnyLayer> layers) : Residual(std::vector<AnyLayer>(layers)) {}

Residual::Residual(std::vector<AnyLayer> layers) : layers_(std::move(layers)) {
  if (layers_.empty()) throw ValueError("Residual: needs at least one layer");
  for (const AnyLayer& layer : layers_) {
    if (dynamic_cast<const Embedding*>(&*layer) != nullptr)
      throw ValueError("Residual: an Embedding must be a model's first layer");
  }
  const std::vector<std::int64_t> widths = chain::widths("Residual", layers_, input_width().value_or(1));
  if (widths.back() != widths.front()) {
    throw ShapeError(text(name(), ": the layers turn width ", widths.front(), " into ", widths.back(),
                          ", which cannot be added to it"));
  }
}

std::string Residual::name() const {
  std::string names;
  for (const AnyLayer& layer : layers_) names += text(names.empty() ? "" : ", ", layer->name());
  return text("Residual(", names, ")");
}

LayerDescription Residual::description() const {
  LayerDescription result{"Residual"};
  for (const AnyLayer& layer : layers_) result.layers.push_back(layer->description());
  return result;
}

std::optional<std::int64_t> Residual::input_width() const { return chain::input_width(layers_); }
std::vector<ScratchSpec> Residual::scratch(std::int64_t input_width) const {
  return chain::scratch(layers_, input_width);
}
std::int64_t Residual::fewest_rows() const { return chain::fewest_rows(layers_); }

std::vector<ParameterSpec> Residual::parameters() const {
  std::vector<ParameterSpec> specs;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    for (ParameterSpec& spec : layers_[i]->parameters()) {
      spec.name = text(i, ".", spec.name);
      specs.push_back(std::move(spec));
    }
  }
  return specs;
}

void Residual::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  check_forward(*this, context, input, output);
  ops::arithmetic(math::Add{}, input, chain::forward(layers_, context, input), output);
}

void Residual::backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                        const Tensor& output_gradient, const Tensor& input_gradient) const {
  check_backward(*this, context, input, output, output_gradient, input_gradient);
  chain::backward(layers_, context, input, output_gradient, input_gradient);
  if (input_gradient.defined()) ops::arithmetic(math::Add{}, input_gradient, output_gradient, input_gradient);
}

}  // namespace hl
