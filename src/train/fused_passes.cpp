#include "train/fused_passes.hpp"

#include <bit>

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "tensor/gpu.hpp"
#include "train/fused_executor.hpp"

namespace hl {

/// The arguments of one pass, and the memory that they point to.
struct FusedPasses::Launch {
  Launch(const Kernels& kernels, const Dataset& data, const Tensor& weights)
      : arguments(arguments_on(data, kernels.model)) {
    const fused::Network& network = kernels.model.network;
    const fused::Layout& layout = kernels.layout;
    const std::int64_t rows = data.rows();
    const bool goes_back = data.targets.defined();
    std::int64_t bytes = 0;
    const auto take = [&](std::int64_t count) {
      return std::exchange(bytes, bytes + math::round_up<std::int64_t>(count, fused::kTileBytes));
    };
    take(sizeof(math::StepState));
    const std::int64_t sums = take(goes_back ? size_of(DType::I32) * network.stage.sums : 0);
    const std::int64_t packed = take(std::int64_t{fused::kTileBytes} * network.packed_tiles());
    const std::int64_t spill = take(layout.spill_bytes(rows, kernels.hardware));
    const std::int64_t stage = take(network.stage.bytes(rows));
    const std::int64_t lengths = take(size_of(DType::F32) * network.lengths());
    const std::int64_t losses = take(layout.losses_bytes(rows, kernels.hardware));
    const std::int64_t workspace = take(goes_back ? layout.workspace_bytes(rows, kernels.hardware) : 0);

    memory = Tensor::empty({bytes}, DType::U8, weights.device());
    memory.slice(0, 0, packed).fill(0);  // The state and the sums.
    auto* const start = memory.data<std::uint8_t>();
    arguments.batching = ops::lone_batch(rows);
    arguments.state = reinterpret_cast<math::StepState*>(start);
    arguments.weights = weights.data<float>();
    arguments.parameter_count = weights.numel();
    arguments.packed = start + packed;
    arguments.spill = start + spill;
    arguments.stage = start + stage;
    arguments.sums = reinterpret_cast<math::u64*>(start + sums);
    arguments.lengths = reinterpret_cast<float*>(start + lengths);
    arguments.losses = reinterpret_cast<float*>(start + losses);
    arguments.workspace = start + workspace;
  }

  Tensor memory;
  fused::Arguments arguments;
};

const FusedVerdict& FusedPasses::verdict_for(std::int64_t rows) {
  const auto batch = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(rows)));
  const std::scoped_lock lock(mutex_);
  if (const auto found = verdicts_.find(batch); found != verdicts_.end()) return found->second;
  Settings settings = settings_;
  settings.batch = batch;
  return verdicts_[batch] = judge_fused(model_, settings);
}

std::string FusedPasses::unfused_reason(std::int64_t rows) {
  const FusedVerdict& verdict = verdict_for(rows);
  if (!verdict.obstacle.empty()) return verdict.obstacle;
  return verdict.cublas_predicts ? "at this width cuBLAS is faster" : verdict.drawback;
}

const FusedPasses::Kernels& FusedPasses::kernels_for(const Dataset& data) {
  const bool goes_back = data.targets.defined();
  const std::int64_t batch = typical_rows(data.rows());
  const fused::DataFormat format = format_of(data);
  const std::scoped_lock lock(mutex_);
  if (const auto found = kernels_.find({goes_back, batch, format}); found != kernels_.end())
    return found->second;

  const Device device = settings_.device;
  if (gpu::is_capturing(Stream::current(device)))
    throw ValueError("this pass has kernels to load, so it must run once before it is captured into a graph");
  const fused::Model& model = verdict_for(data.rows()).model;
  const fused::Hardware hardware = fused::Hardware::of(device);
  const std::optional<fused::Layout> layout = fused::choose_layout(model, goes_back, batch, hardware);
  if (!layout) throw ValueError("the fused kernels cannot serve: the model does not fit in shared memory");
  Kernels made{model, hardware, *layout, {model, *layout, format, hardware, device, goes_back}};
  return kernels_.emplace(std::tuple(goes_back, batch, format), std::move(made)).first->second;
}

void FusedPasses::forward(const PassArguments& arguments, const Tensor& outputs) {
  const Dataset data{arguments.inputs};
  const Kernels& kernels = kernels_for(data);
  Launch launch(kernels, data, arguments.weights);
  launch.arguments.outputs = outputs.data<float>();
  kernels.program.predict(launch.arguments);
}

void FusedPasses::backward(const PassArguments& arguments, const Tensor& output_gradient,
                           const Tensor& gradients) {
  const Device device = settings_.device;
  const Dataset data{arguments.inputs, output_gradient};
  const Kernels& kernels = kernels_for(data);
  Launch launch(kernels, data, arguments.weights);
  launch.arguments.gradients = gradients.data<float>();
  math::StepState* const state = launch.arguments.state;
  if (arguments.draw != nullptr && kernels.model.network.drops()) {
    const auto bytes_at = [&](const void* number) {
      return Tensor::wrap(const_cast<void*>(number), {sizeof(std::int64_t)}, DType::U8, device);
    };
    ops::copy(bytes_at(arguments.draw), bytes_at(&state->passes));
  }

  // Kernels that meet a loss that is not finite write neither that nor any gradient, so a NaN that waits in
  // its place reaches every gradient. They raise no alarm if a fault stands already.
  const Tensor loss = Tensor::wrap(&state->last_loss, {}, DType::F32, device);
  loss.fill(math::not_a_number());
  Tensor::wrap(&state->fault, {}, DType::I32, device).fill(static_cast<int>(math::Fault::NonFiniteLoss));
  kernels.program.backward(launch.arguments);
  ops::arithmetic(math::Multiply{}, loss, 0.0, loss);
  ops::arithmetic(math::Add{}, gradients, loss, gradients);
}

}  // namespace hl
