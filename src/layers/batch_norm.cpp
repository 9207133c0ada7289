#include "hotloop/norms.hpp"

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"
#include "layers/calls.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

enum Parameters : std::uint8_t { Gain, Bias, RunningMean, RunningVariance };
enum Scratch : std::uint8_t { Terms, Mean, Variance, GainGradient, BiasGradient };

rows::Columns columns_of(const LayerContext& context, double eps) {
  return {
      context.training ? context.scratch[Mean].data<float>() : exact_parameter(context, RunningMean),
      context.training ? context.scratch[Variance].data<float>() : exact_parameter(context, RunningVariance),
      exact_parameter(context, Gain), static_cast<float>(eps)};
}

}  // namespace

BatchNorm::BatchNorm(std::int64_t width, BatchNormOptions options) : width_(width), options_(options) {
  require_setting(width >= 1, "BatchNorm", "the width", "at least 1", static_cast<double>(width));
  positive_setting("BatchNorm", "eps", options.eps);
  require_setting(options.momentum >= 0.0 && options.momentum <= 1.0, "BatchNorm", "momentum", "from 0 to 1",
                  options.momentum);
}

std::string BatchNorm::name() const { return text("BatchNorm(", width_, ")"); }
LayerDescription BatchNorm::description() const {
  return {"BatchNorm", {static_cast<double>(width_), options_.eps, options_.momentum}};
}

std::vector<ParameterSpec> BatchNorm::parameters() const {
  return {{"weight", {width_}, init::constant(1)},
          {"bias", {width_}, init::constant(0)},
          {"running_mean", {width_}, init::constant(0), Role::Tracked},
          {"running_var", {width_}, init::constant(1), Role::Tracked}};
}

std::vector<ScratchSpec> BatchNorm::scratch(std::int64_t input_width) const {
  const ScratchSpec line{.width = input_width, .per_row = false};
  return {{input_width}, line, line, line, line};
}

void BatchNorm::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  check_forward(*this, context, input, output);
  const std::vector<Tensor>& scratch = context.scratch;
  if (context.training) {
    if (input.size(0) < 2)
      throw ShapeError(text(name(), ": cannot train on ", input.size(0), " row; it needs 2"));
    ops::reduce(Reduction::Mean, input, 0, scratch[Mean]);
    rows::run(input, rows::SquaredDeviations{scratch[Mean].data<float>(), rows::floats(input),
                                             scratch[Terms].data<float>()});
    ops::reduce(Reduction::Mean, scratch[Terms], 0, scratch[Variance]);
  }
  rows::run(input, rows::BatchNormForward{columns_of(context, options_.eps), exact_parameter(context, Bias),
                                          rows::floats(input), rows::floats(output)});
}

void BatchNorm::backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                         const Tensor& output_gradient, const Tensor& input_gradient) const {
  check_backward(*this, context, input, output, output_gradient, input_gradient);
  const rows::Columns columns = columns_of(context, options_.eps);
  const rows::Floats x = rows::floats(input);
  const rows::Floats dy = rows::floats(output_gradient);
  const bool wanted = !context.gradients.empty();
  const Tensor& of_gain = wanted ? context.gradients[Gain] : context.scratch[GainGradient];
  const Tensor& of_bias = wanted ? context.gradients[Bias] : context.scratch[BiasGradient];
  const auto count = static_cast<double>(input.size(0));

  rows::run(input, rows::BatchNormProducts{columns, x, dy, context.scratch[Terms].data<float>()});
  ops::reduce(Reduction::Sum, context.scratch[Terms], 0, of_gain);
  ops::reduce(Reduction::Sum, output_gradient, 0, of_bias);
  if (input_gradient.defined()) {
    rows::run(input, rows::BatchNormBackward{columns, of_gain.data<float>(), of_bias.data<float>(),
                                             context.training ? static_cast<float>(1.0 / count) : 0.0F, x, dy,
                                             rows::floats(input_gradient)});
  }
  if (!wanted) return;

  const double momentum = context.training ? options_.momentum : 0.0;
  const auto track = [&](std::size_t running, const float* latest, double factor) {
    rows::run(
        input.device(), 1, width_,
        rows::Blend{static_cast<float>(1.0 - momentum), static_cast<float>(momentum * factor),
                    exact_parameter(context, running), latest, context.gradients[running].data<float>()});
  };
  track(RunningMean, columns.mean, 1.0);
  track(RunningVariance, columns.variance, context.training ? count / (count - 1.0) : 1.0);  // Unbiased.
}

}  // namespace hl
