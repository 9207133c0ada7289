#include "hotloop/input_layers.hpp"

#include "kernels/rows/work.hpp"
#include "layers/calls.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

math::Fourier fourier_of(const LayerContext& context) {
  const Tensor& frequencies = context.parameters[0];
  return {exact_parameter(context, 0), static_cast<math::i32>(frequencies.size(0)),
          static_cast<math::i32>(frequencies.size(1))};
}

}  // namespace

FourierFeatures::FourierFeatures(std::int64_t inputs, std::int64_t frequencies, double scale)
    : inputs_(inputs), count_(frequencies), scale_(scale) {
  for (const std::int64_t width : {inputs, frequencies}) {
    require_setting(width >= 1 && width <= (1 << 24), "FourierFeatures", "each width", "from 1 to 2^24",
                    static_cast<double>(width));
  }
  positive_setting("FourierFeatures", "the scale", scale);
}

std::string FourierFeatures::name() const { return text("FourierFeatures(", inputs_, ", ", count_, ")"); }

LayerDescription FourierFeatures::description() const {
  return {"FourierFeatures", {static_cast<double>(inputs_), static_cast<double>(count_), scale_}};
}

std::vector<ParameterSpec> FourierFeatures::parameters() const {
  return {{"frequencies", {count_, inputs_}, init::normal(scale_), Role::Fixed}};
}

void FourierFeatures::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  check_forward(*this, context, input, output);
  rows::run(output, rows::FourierForward{fourier_of(context), rows::floats(input), rows::floats(output)});
}

void FourierFeatures::backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                               const Tensor& output_gradient, const Tensor& input_gradient) const {
  check_backward(*this, context, input, output, output_gradient, input_gradient);
  if (!input_gradient.defined()) return;
  rows::run(input, rows::FourierBackward{fourier_of(context), rows::floats(input),
                                         rows::floats(output_gradient), rows::floats(input_gradient)});
}

}  // namespace hl
