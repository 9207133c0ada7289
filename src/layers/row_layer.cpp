#include "layers/row_layer.hpp"

#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"
#include "layers/calls.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

enum RowScratch : std::uint8_t { RowValues, Stats, Products };

RowMath norm(const char* kind, std::int64_t width, double eps, bool centres) {
  require_setting(width >= 1, kind, "the width", "at least 1", static_cast<double>(width));
  return {math::Normalize{positive_setting(kind, "eps", eps), centres ? 1.0F : 0.0F},
          {kind, {static_cast<double>(width), eps}},
          width,
          centres ? 2 : 1};
}

rows::RowMemory memory_of(const LayerContext& context) {
  const auto parameter = [&](std::size_t i) {
    return i < context.parameters.size() ? exact_parameter(context, i) : nullptr;
  };
  return {parameter(0), parameter(1), context.scratch[RowValues].data<float>(),
          static_cast<math::RowStats*>(context.scratch[Stats].raw_data())};
}

}  // namespace

RowLayer::RowLayer(const RowMath& function) : function_(std::make_shared<const RowMath>(function)) {}

Softmax::Softmax() : RowLayer({math::Softmax{}, {"Softmax"}}) {}
LogSoftmax::LogSoftmax() : RowLayer({math::LogSoftmax{}, {"LogSoftmax"}}) {}
LayerNorm::LayerNorm(std::int64_t width, double eps)
    : RowLayer(norm("LayerNorm", width, eps, /*centres=*/true)) {}
RMSNorm::RMSNorm(std::int64_t width, double eps) : RowLayer(norm("RMSNorm", width, eps, /*centres=*/false)) {}

std::string RowLayer::name() const {
  const std::string& kind = function_->description.kind;
  const std::optional<std::int64_t> width = function_->width;
  return width ? text(kind, "(", *width, ")") : kind;
}

LayerDescription RowLayer::description() const { return function_->description; }
std::optional<std::int64_t> RowLayer::input_width() const { return function_->width; }

std::vector<ParameterSpec> RowLayer::parameters() const {
  const Shape shape{function_->width.value_or(0)};
  std::vector<ParameterSpec> specs{{"weight", shape, init::constant(1)}, {"bias", shape, init::constant(0)}};
  specs.resize(static_cast<std::size_t>(function_->parameters));
  return specs;
}

std::vector<ScratchSpec> RowLayer::scratch(std::int64_t input_width) const {
  return {
      {input_width}, {sizeof(math::RowStats) / sizeof(float)}, {function_->parameters > 0 ? input_width : 0}};
}

void RowLayer::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  check_forward(*this, context, input, output);
  std::visit(
      [&]<class F>(const F& function) {
        rows::run(input,
                  rows::Forward<F>{function, memory_of(context), rows::floats(input), rows::floats(output)});
      },
      function_->math);
}

void RowLayer::backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                        const Tensor& output_gradient, const Tensor& input_gradient) const {
  check_backward(*this, context, input, output, output_gradient, input_gradient);
  const std::vector<Tensor>& gradients = context.gradients;
  float* products = gradients.empty() ? nullptr : context.scratch[Products].data<float>();
  std::visit(
      [&]<class F>(const F& function) {
        rows::run(input, rows::Backward<F>{function, memory_of(context), rows::floats(output_gradient),
                                           rows::floats(input_gradient), products});
      },
      function_->math);
  if (!gradients.empty()) ops::reduce(Reduction::Sum, context.scratch[Products], 0, gradients[0]);
  if (gradients.size() > 1) ops::reduce(Reduction::Sum, output_gradient, 0, gradients[1]);
}

}  // namespace hl
