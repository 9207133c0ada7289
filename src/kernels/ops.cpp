// Turns tensors into jobs, and settles the empty cases.
#include "kernels/ops.hpp"

#include <algorithm>
#include <optional>

#include "kernels/custom/custom.hpp"
#include "kernels/dataset_parts.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/rows/work.hpp"

namespace hl::ops {
namespace {

template <class T>
T* data_or_null(const Tensor& tensor) {
  return static_cast<T*>(tensor.raw_data());
}

/// How a BLAS reads the matrix in place, if it can.
std::optional<MatmulJob::Matrix> as_blas_matrix(const Tensor& matrix) {
  for (const bool transposed : {false, true}) {
    const std::size_t inner = transposed ? 0 : 1;
    const std::size_t outer = 1 - inner;
    const i64 width = matrix.shape()[inner];
    const i64 leading = matrix.shape()[outer] == 1 ? width : matrix.strides()[outer];
    if ((width == 1 || matrix.strides()[inner] == 1) && leading >= width) {
      return MatmulJob::Matrix{matrix.raw_data(), leading, transposed};
    }
  }
  return std::nullopt;
}

GatherJob::Part gather_part(const Tensor& source, const Tensor& batch, float scale) {
  return {source.raw_data(), batch.raw_data(),    source.dtype(),     batch.dtype(), scale,
          source.size(1),    source.strides()[0], source.strides()[1]};
}

}  // namespace

void activation_backward(const AnyActivation& activation, const Tensor& input, const Tensor& output,
                         const Tensor& output_gradient, const Tensor& input_gradient,
                         const Tensor& column_sums) {
  if (output.numel() == 0) return copy(0.0, column_sums);
  if (const auto* own = std::get_if<Custom>(&activation)) {
    custom::activation_backward(*own->function, input, output, output_gradient, input_gradient);
    if (column_sums.defined()) reduce(Reduction::Sum, input_gradient, 0, column_sums);
    return;
  }
  run_on(output.device(),
         ActivationBackwardJob{activation, output.dtype(), output.size(0), output.size(1), input.raw_data(),
                               output.raw_data(), output_gradient.raw_data(), input_gradient.raw_data(),
                               data_or_null<float>(column_sums)});
}

void reduce(Reduction reduction, const Tensor& input, std::size_t axis, const Tensor& output) {
  if (input.numel() == 0) return copy(reduction == Reduction::Mean ? math::not_a_number() : 0.0, output);
  i64 inner = 1;
  for (std::size_t after = axis + 1; after < input.shape().size(); ++after) inner *= input.shape()[after];
  run_on(input.device(), ReduceJob{reduction, input.dtype(), output.dtype(), output.numel() / inner,
                                   input.shape()[axis], inner, input.raw_data(), output.raw_data()});
}

void softmax(const Tensor& input, const Tensor& output) {
  if (input.numel() == 0) return;
  const i64 width = input.size(-1);
  run_on(input.device(),
         SoftmaxJob{input.dtype(), input.numel() / width, width, input.raw_data(), output.raw_data()});
}

void random(const AnyDistribution& distribution, std::uint64_t seed, const Tensor& output) {
  if (output.numel() == 0) return;
  run_on(output.device(), RandomJob{distribution, seed, output.numel(), output.data<float>()});
}

void matmul(const Tensor& a, const Tensor& b, const Tensor& output, const MatmulOptions& options) {
  if (output.numel() == 0) return;
  if (a.size(1) == 0) return copy(0.0, output);  // No layer has width 0, so there is no bias to add.
  const std::optional<MatmulJob::Matrix> left = as_blas_matrix(a);
  const std::optional<MatmulJob::Matrix> right = as_blas_matrix(b);
  if (!left || !right) return matmul(left ? a : a.clone(), right ? b : b.clone(), output, options);
  run_on(a.device(),
         MatmulJob{a.dtype(), output.dtype(), options.precision == Precision::TF32, options.relu, a.size(0),
                   b.size(1), a.size(1), *left, *right, options.bias.raw_data(), output.raw_data()});
}

void prepare_matmul(Device device) {
  if constexpr (gpu::kCompiled) {
    if (device.is_cuda()) cuda::start_cublas(device);
  }
}

void loss(const AnyLoss& loss, const Tensor& outputs, const Tensor& targets, const Tensor& row_losses,
          const Tensor& gradient, const Tensor& sample_weights, const Tensor& row_weights) {
  if (outputs.numel() == 0) return;
  const std::optional<PlainLoss> plain = narrowed_to<PlainLoss>(loss);
  if (plain && !sample_weights.defined() && !row_weights.defined()) {
    return run_on(outputs.device(),
                  LossJob{*plain, gradient.dtype(), outputs.size(0), outputs.size(1), outputs.data<float>(),
                          targets.raw_data(), row_losses.data<float>(), gradient.raw_data()});
  }
  const rows::LossTensors batch{outputs.size(0),          outputs.data<float>(),
                                targets.raw_data(),       data_or_null<float>(sample_weights),
                                row_losses.data<float>(), data_or_null<float>(row_weights),
                                rows::floats(gradient)};
  if (const auto* own = std::get_if<Custom>(&loss))
    custom::loss(*own->function, outputs.device(), outputs.size(1), batch);
  visit_built_in(loss, [&]<class Function>(const Function& chosen) {
    rows::run(outputs, rows::Loss<Function>{chosen, batch});
  });
}

void head(PlainLoss loss, PlainActivation activation, const Tensor& weight, const Tensor& bias,
          const Tensor& hidden, const Tensor& targets, const Tensor& row_losses, const Tensor& output_delta,
          const Tensor& hidden_delta) {
  using math::Bf16;
  [[maybe_unused]] const HeadJob job{
      loss,
      activation,
      {hidden.size(0), static_cast<int>(hidden.size(1)), static_cast<int>(output_delta.size(1)),
       data_or_null<Bf16>(hidden), data_or_null<Bf16>(weight), data_or_null<float>(bias), targets.raw_data(),
       row_losses.data<float>(), data_or_null<Bf16>(output_delta), data_or_null<Bf16>(hidden_delta)}};
  if constexpr (gpu::kCompiled) cuda::run(job, Stream::current(hidden.device()));
}

math::Batching lone_batch(std::int64_t rows) { return {rows, rows, 0, false, 0, {}}; }

void gather(const Dataset& source, const math::Batching& batching, const math::StepState* state,
            const Dataset& batch, bool beside_update) {
  if (batch.inputs.numel() == 0) return;
  GatherJob job{batching,      state, batch.rows(),
                beside_update, 1,     {gather_part(source.inputs, batch.inputs, source.input_scale)}};
  job.parts[0].width = features_in(source);
  job.parts[0].expansion = expansion_of(source);
  if (batch.targets.defined()) job.parts[job.part_count++] = gather_part(source.targets, batch.targets, 1.0F);
  if (batch.weights.defined()) job.parts[job.part_count++] = gather_part(source.weights, batch.weights, 1.0F);
  for (std::size_t i = 0; i < batch.extras.size(); ++i) {
    if (job.part_count == std::ssize(job.parts)) {
      run_on(batch.inputs.device(), job);
      job.beside_update = false;
      job.part_count = 0;
    }
    job.parts[job.part_count++] = gather_part(source.extras[i], batch.extras[i], 1.0F);
  }
  run_on(batch.inputs.device(), job);
}

void record(const AnyRule& rule, const AnySchedule& schedule, const Record& what, const Tensor& terms,
            const Tensor& row_weights, const PartialGradients& gradients) {
  run_on(terms.device(), RecordJob{rule, schedule, what, terms.numel(), terms.data<float>(),
                                   data_or_null<float>(row_weights), gradients});
}

void update(const AnyRule& rule, const rows::FlatParameters& flat, Device device) {
  if (flat.count == 0) return;
  const auto* own = std::get_if<Custom>(&rule);
  if (own != nullptr && device.is_cuda()) return custom::update(*own->function, flat, device);
  run_on(device, UpdateJob{rule, flat});
}

}  // namespace hl::ops
