#include "layers/dropout.hpp"

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"
#include "layers/calls.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// The way back applies the same mask to the gradient.
void pass(const Dropout& layer, const LayerContext& context, bool draws, const Tensor& from,
          const Tensor& to) {
  if (!context.training) return ops::copy(from, to);
  rows::run(from, rows::Dropout{math_of(layer),
                                {context.noise.seed, context.noise.step},
                                draws,
                                context.scratch[0].data<std::uint8_t>(),
                                rows::floats(from),
                                rows::floats(to)});
}

}  // namespace

void Noise::uniform(const Tensor& values) const {
  require_defined("Noise::uniform", values);
  require_packed("Noise::uniform", "result", values, {values.size(0), values.size(-1)}, DType::F32,
                 values.device());
  if (values.numel() > 0) rows::run(values, rows::UniformNoise{{seed, step}, values.data<float>()});
}

Dropout::Dropout(double rate) : rate_(rate) {
  require_setting(rate >= 0.0 && static_cast<float>(rate) < 1.0F, "Dropout", "the rate",
                  "at least 0 and below 1", rate);
}

std::string Dropout::name() const { return text("Dropout(", rate_, ")"); }
LayerDescription Dropout::description() const { return {"Dropout", {rate_}}; }
std::vector<ScratchSpec> Dropout::scratch(std::int64_t input_width) const {
  return {{input_width, DType::U8}};
}

void Dropout::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  check_forward(*this, context, input, output);
  pass(*this, context, /*draws=*/true, input, output);
}

void Dropout::backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                       const Tensor& output_gradient, const Tensor& input_gradient) const {
  check_backward(*this, context, input, output, output_gradient, input_gradient);
  if (input_gradient.defined()) pass(*this, context, /*draws=*/false, output_gradient, input_gradient);
}

}  // namespace hl
