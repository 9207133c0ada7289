#include "layers/run_layer.hpp"

#include "hotloop/check_layer.hpp"
#include "layers/model_storage.hpp"
#include "layers/traced.hpp"
#include "math/random.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {

std::vector<Tensor> make_scratch(const Layer& layer, const Tensor& input, DType output) {
  std::vector<Tensor> scratch;
  for (const ScratchSpec& spec : layer.scratch(input.size(1))) {
    scratch.push_back(Tensor::empty({spec.per_row ? input.size(0) : 1, spec.width},
                                    spec.dtype.value_or(output), input.device()));
  }
  return scratch;
}

LayerRun run_layer(const AnyLayer& layer, const Tensor& input, const Tensor& output_gradient,
                   const RunOptions& options) {
  const std::string operation = text("run_layer: ", layer->name());
  require_float(operation, input);
  require_float(operation, output_gradient);
  const std::int64_t width = layer->input_width().value_or(input.rank() == 2 ? input.size(1) : 1);
  if (input.rank() != 2 || input.size(1) != width)
    throw ShapeError(
        text(operation, ": the input must be [rows, ", width, "], but is ", to_string(input.shape())));
  const AnyLayer traced = bound({layer}, {width})[0];
  const Device device = input.device();
  const DType dtype = input.dtype();
  const auto placed = [&](const char* role, const Tensor& tensor, const Shape& shape, DType type) {
    Tensor result = tensor.to(device).to(type).contiguous();
    require_packed(operation, role, result, shape, type, device);
    return result;
  };
  std::vector<Tensor> given = options.parameters;
  const auto* model = dynamic_cast<const Nested*>(&*traced);
  if (given.empty() && model != nullptr && model->source())
    given = model->source()->views(model->source()->current());
  const std::vector<ParameterSpec> specs = traced->parameters();
  if (!given.empty() && given.size() != specs.size())
    throw ValueError(text(operation, ": needs ", specs.size(), " parameters, but got ", given.size()));

  const Tensor x = placed("input", input, input.shape(), traced->wants_exact_input() ? DType::F32 : dtype);
  LayerContext context{.precision = dtype == DType::F32 ? Precision::FP32 : Precision::BF16,
                       .scratch = make_scratch(*traced, x, dtype),
                       .training = options.training,
                       .noise = {options.seed}};
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const Shape& shape = specs[i].shape;
    const bool draws = given.empty();
    const Tensor exact = draws ? Tensor::zeros(shape, DType::F32, device)
                               : placed(specs[i].name.c_str(), given[i], shape, DType::F32);
    if (draws) specs[i].initialize(exact, math::derive_seed(options.seed, i));
    context.exact_parameters.push_back(exact);
    context.parameters.push_back(exact.to(dtype));
    context.gradients.push_back(Tensor::zeros(shape, DType::F32, device));
  }
  const Shape output_shape{x.size(0), traced->output_width(width)};
  const Tensor upstream = placed("output gradient", output_gradient, output_shape, dtype);
  LayerRun run{Tensor::zeros(output_shape, dtype, device), Tensor::zeros(x.shape(), x.dtype(), device),
               context.exact_parameters, context.gradients};
  traced->forward(context, x, run.output);
  traced->backward(context, x, run.output, upstream, run.input_gradient);
  return run;
}

}  // namespace hl
