#include "graph/frame.hpp"
#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"
#include "tensor/text.hpp"

namespace hl::detail::graph {
namespace {

enum BatchOutput : std::uint8_t { Summands = 1, Mean, Variance, GainGradient, BiasGradient };

rows::Columns columns_of(const Call& call, const Tensor& mean, const Tensor& variance, double eps) {
  const bool training = call.training();
  return {(training ? mean : call.exact(BatchNormalize::RunningMean)).data<float>(),
          (training ? variance : call.exact(BatchNormalize::RunningVariance)).data<float>(),
          call.exact(BatchNormalize::Gain).data<float>(), static_cast<float>(eps)};
}

}  // namespace

Types BatchNormalize::types(const Types& inputs) {
  const Type line{{1, batch_width(inputs[X].shape)}, DType::F32};
  return {inputs[X], {inputs[X].shape, DType::F32}, line, line, line, line};
}

void BatchNormalize::run(const Call& call) const {
  const Tensor& x = call.input(X);
  if (call.training()) {
    if (x.size(0) < 2)
      throw ShapeError(text("BatchNorm(", x.size(1), "): cannot train on ", x.size(0), " row; it needs 2"));
    ops::reduce(Reduction::Mean, x, 0, call.output(Mean));
    rows::run(x, rows::SquaredDeviations{call.output(Mean).data<float>(), rows::floats(x),
                                         call.output(Summands).data<float>()});
    ops::reduce(Reduction::Mean, call.output(Summands), 0, call.output(Variance));
  }
  rows::run(x, rows::BatchNormForward{columns_of(call, call.output(Mean), call.output(Variance), eps),
                                      call.exact(Bias).data<float>(), rows::floats(x),
                                      rows::floats(call.output(0))});
}

void BatchNormalize::run_gradient(const Call& call) const {
  const Tensor& x = call.input(X);
  const bool training = call.training();
  const rows::Columns columns = columns_of(call, call.saved(Mean), call.saved(Variance), eps);
  const rows::Floats dy = rows::floats(call.upstream());
  const Tensor& of_gain = call.output(Gain).defined() ? call.output(Gain) : call.saved(GainGradient);
  const Tensor& of_bias = call.output(Bias).defined() ? call.output(Bias) : call.saved(BiasGradient);
  const auto count = static_cast<double>(x.size(0));

  rows::run(x, rows::BatchNormProducts{columns, rows::floats(x), dy, call.saved(Summands).data<float>()});
  ops::reduce(Reduction::Sum, call.saved(Summands), 0, of_gain);
  ops::reduce(Reduction::Sum, call.upstream(), 0, of_bias);
  if (call.output(X).defined()) {
    rows::run(x, rows::BatchNormBackward{columns, of_gain.data<float>(), of_bias.data<float>(),
                                         training ? static_cast<float>(1.0 / count) : 0.0F, rows::floats(x),
                                         dy, rows::floats(call.output(X))});
  }

  const double taken = training ? momentum : 0.0;
  const auto track = [&](Input running, const float* latest, double factor) {
    if (!call.output(running).defined()) return;
    rows::run(x.device(), 1, x.size(1),
              rows::Blend{static_cast<float>(1.0 - taken), static_cast<float>(taken * factor),
                          call.exact(running).data<float>(), latest, call.output(running).data<float>()});
  };
  track(RunningMean, columns.mean, 1.0);
  track(RunningVariance, columns.variance, training ? count / (count - 1.0) : 1.0);  // Unbiased.
}

}  // namespace hl::detail::graph
