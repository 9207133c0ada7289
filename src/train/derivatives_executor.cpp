#include "train/derivatives_executor.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "train/fused_executor.hpp"
#include "train/fused_verdict.hpp"

namespace hl {
namespace {

constexpr std::int64_t kLongestDerivativesRun = 64;

fused::derivatives::Part part_of(const Tensor& tensor, float scale = 1.0F) {
  using fused::derivatives::Part;
  if (!tensor.defined()) return {};
  const DType type = tensor.dtype();
  return {matrix_of(tensor),
          type == DType::F32    ? Part::F32
          : type == DType::BF16 ? Part::BF16
          : type == DType::I32  ? Part::I32
                                : Part::U8,
          scale};
}

}  // namespace

DerivativesVerdict judge_derivatives(const ModelStorage& model, const Settings& settings) {
  namespace derivatives = fused::derivatives;
  const fused::Hardware hardware = fused::Hardware::of(settings.device);
  if (std::string obstacle = obstacle_to_fusing(settings, Precision::TF32); !obstacle.empty())
    return {.obstacle = std::move(obstacle)};
  try {
    return {derivatives::EquationProgram(derivatives::match(model, settings.treatments), settings.batch,
                                         hardware)};
  } catch (const derivatives::Obstacle& obstacle) {
    return {.obstacle = obstacle.what()};
  }
}

DerivativesExecutor::DerivativesExecutor(const TrainingState& state,
                                         const fused::derivatives::EquationProgram& program)
    : state_(state),
      device_(state.settings().device),
      hardware_(fused::Hardware::of(device_)),
      plan_(program.plan),
      pass_(program.source, "derivatives_pass", {plan_.threads(), plan_.shared_bytes()}, device_,
            jit::Math::Exact),
      updater_(state),
      forward_(state.model(), state.weights(), {}, state.settings().precision, state.noise(),
               state.settings().batch),
      gradients_(lasting_zeros({state.model().count}, DType::F32, device_)) {
  pass_.prefer_shared_memory(device_);
  reserve(state.settings().rows_reserved());
}

std::int64_t DerivativesExecutor::blocks_for(std::int64_t rows) const {
  return std::min<std::int64_t>(math::ceil_div<math::i64>(rows, plan_.points()), hardware_.multiprocessors);
}

void DerivativesExecutor::reserve(std::int64_t rows) {
  if (rows <= capacity_) return;
  Stream::current(device_).synchronize();  // Queued steps may still use the old buffers.
  capacity_ = 0;                           // If memory runs out below, the next call starts over.
  recorded_on_ = {};
  const auto renew = [&](Tensor& buffer, const Shape& shape) {
    buffer = {};
    buffer = lasting_zeros(shape, DType::F32, device_);
  };
  renew(block_gradients_, {blocks_for(rows), gradients_.numel()});
  renew(block_losses_, {blocks_for(rows)});
  renew(block_weights_, {blocks_for(rows)});
  capacity_ = rows;
}

void DerivativesExecutor::enqueue(const Dataset& data, const math::Batching& batching, bool updates,
                                  bool after_update) const {
  const std::int64_t blocks = blocks_for(batching.most_rows());
  if (data.expansion.defined()) throw ValueError("the fused derivatives cannot take the cells of a table");
  const bool has_weights = data.weights.defined();
  fused::derivatives::PassArguments arguments{
      .parts = {part_of(data.inputs, data.input_scale), part_of(data.targets)},
      .row_weights = part_of(data.weights),
      .follows_update = after_update,
      .batching = batching,
      .state = state_.step_state(),
      .weights = state_.weights().data<float>(),
      .block_gradients = block_gradients_.data<float>(),
      .block_losses = block_losses_.data<float>(),
      .block_weights = block_weights_.data<float>()};
  std::ranges::transform(data.extras, arguments.parts + 2,
                         [](const Tensor& extra) { return part_of(extra); });

  void* parameter = &arguments;
  pass_.launch(blocks, &parameter, hardware_.hopper, Stream::current(device_));

  const bool finishes_apart = updates && state_.settings().needs_whole_gradient();
  updater_.record(updates && !finishes_apart ? Record::Step : Record::Pass, batching,
                  block_losses_.slice(0, 0, blocks),
                  has_weights ? block_weights_.slice(0, 0, blocks) : Tensor(), {},
                  {arguments.block_gradients, blocks, gradients_.numel(), gradients_.data<float>()});
  if (finishes_apart) return updater_.finish_step(batching, gradients_);
  updates ? updater_.update(gradients_, 0) : updater_.collect(gradients_, 0);
}

void DerivativesExecutor::prepare(const Dataset& data, const math::Batching& batching) {
  reserve(batching.most_rows());
  if (recorded_on_ == DataKey(data, batching)) return;
  recorded_on_ = {};
  // The kernels find the size of each batch themselves, so one graph serves any stretch of any epoch.
  graphs_.emplace(device_, longest_run(state_.settings(), kLongestDerivativesRun), [&](std::int64_t steps) {
    for (std::int64_t i = 0; i < steps; ++i)
      enqueue(data, batching, /*updates=*/true, /*after_update=*/i > 0);
  });
  recorded_on_ = DataKey(data, batching);
}

void DerivativesExecutor::train(const Dataset& /*data*/, const math::Batching& /*batching*/,
                                std::int64_t /*first*/, std::int64_t steps) {
  if (graphs_) graphs_->launch(steps);
}

void DerivativesExecutor::step(const Dataset& batch) {
  reserve(batch.rows());
  enqueue(batch, ops::lone_batch(batch.rows()), /*updates=*/true, /*after_update=*/false);
}

Tensor DerivativesExecutor::backward(const Dataset& batch, bool input_gradient) {
  if (input_gradient) {
    if (!by_nodes_) by_nodes_ = std::make_unique<GraphExecutor>(state_);
    return by_nodes_->backward(batch, input_gradient);
  }
  reserve(batch.rows());
  enqueue(batch, ops::lone_batch(batch.rows()), /*updates=*/false, /*after_update=*/false);
  return {};
}

}  // namespace hl
