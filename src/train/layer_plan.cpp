#include "train/layer_plan.hpp"

#include <algorithm>

#include "kernels/scratch.hpp"
#include "layers/activation.hpp"
#include "layers/linear.hpp"
#include "tensor/gpu.hpp"

namespace hl {
namespace {

/// Up to this many elements in the widest activation, one kernel leaves much of a GPU idle.
constexpr std::int64_t kSmallElements = std::int64_t{1} << 19U;
constexpr std::int64_t kSmallScratchBytes = std::int64_t{4} << 20U;
/// `predict` works through its rows in pieces whose widest activation is this large, or in whole batches.
constexpr std::int64_t kPredictElements = std::int64_t{1} << 22U;

Tensor first_rows(const Tensor& buffer, std::int64_t rows) {
  return buffer.defined() ? buffer.slice(0, 0, rows) : buffer;
}

/// cuBLASLt applies a ReLU as it writes the product, and its derivative needs only the output.
bool fuses_into_product(const AnyActivation& activation) { return std::holds_alternative<math::ReLU>(activation); }

}  // namespace

LayerPlan::LayerPlan(const TrainingState& state, bool branches)
    : state_(state), settings_(state.settings()), branches_(branches) {
  const Sequential::Storage& model = state.model();
  const DType dtype = settings_.compute_type();
  ops::prepare_matmul(settings_.device);
  gradients_ = lasting_zeros({model.count}, DType::F32, settings_.device);
  if (dtype == DType::BF16) rounded_ = lasting_zeros({model.count}, dtype, settings_.device);

  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Layer& layer = *model.layers[i];
    const auto* activation = dynamic_cast<const Activation*>(&layer);
    if (activation != nullptr && !stages_.empty() && stages_.back().is_linear && !stages_.back().activation) {
      stages_.back().activation = activation->function().math;
      continue;
    }
    Stage stage{&layer, dynamic_cast<const Linear*>(&layer) != nullptr, std::nullopt, model.widths[i + 1], dtype,
                {model.views(i, rounded_.defined() ? rounded_ : state.weights()), model.views(i, gradients_),
                 settings_.precision}};
    if (stage.is_linear && i + 1 == model.layers.size()) {
      stage.dtype = DType::F32;
      if (stage.context.parameters.size() > 1) stage.context.parameters[1] = model.views(i, state.weights())[1];
    }
    if (first_trained_ == stages_.size() && stage.context.parameters.empty()) ++first_trained_;
    stages_.push_back(std::move(stage));
  }
  reserve(settings_.rows_reserved());
}

LayerPlan::Activations LayerPlan::allocate_activations(std::int64_t rows, Allocate allocate) const {
  const Device device = settings_.device;
  Activations result;
  result.values.push_back(allocate({rows, state_.model().widths.front()}, settings_.compute_type(), device));
  for (const Stage& stage : stages_) {
    const Tensor& output = result.values.emplace_back(allocate({rows, stage.width}, stage.dtype, device));
    const bool keeps_sums = stage.activation && !fuses_into_product(*stage.activation);
    result.sums.push_back(keeps_sums ? allocate(output.shape(), stage.dtype, device) : output);
  }
  const Tensor& last = result.values.back();
  result.outputs = last.dtype() == DType::F32 ? last : allocate(last.shape(), DType::F32, device);
  return result;
}

void LayerPlan::reserve(std::int64_t rows) {
  if (rows <= capacity_) return;
  const Device device = settings_.device;
  const DType dtype = settings_.compute_type();
  const std::vector<std::int64_t>& widths = state_.model().widths;
  Stream::current(device).synchronize();  // Queued steps may still use the old buffers.
  capacity_ = 0;                          // If memory runs out below, the next call starts over.
  activations_ = {};
  deltas_.clear();
  side_lanes_.clear();

  activations_ = allocate_activations(rows, lasting_zeros);
  const bool labels = takes_labels(settings_.loss);
  targets_ = lasting_zeros({rows, labels ? 1 : widths.back()}, labels ? DType::I32 : DType::F32, device);
  row_losses_ = lasting_zeros({rows}, DType::F32, device);

  const std::int64_t elements = rows * std::ranges::max(widths);
  const bool small = elements <= kSmallElements;
  const std::int64_t scratch_bytes = device.is_cpu() ? 0 : small ? kSmallScratchBytes : kFullScratchBytes;
  scratch_ = lasting_zeros({scratch_bytes}, DType::U8, device);
  while (small && branches_ && side_lanes_.size() < 2) {
    side_lanes_.push_back({Stream(device), lasting_zeros({scratch_bytes}, DType::U8, device)});
  }

  // On one lane a delta is dead once the next is made, so two buffers take turns.
  std::vector<Tensor> buffers;
  const std::int64_t widest = std::ranges::max(stages_, {}, &Stage::width).width;
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    if (small || i < 2) buffers.push_back(lasting_zeros({rows * widest}, dtype, device));
    const std::int64_t width = stages_[i].width;
    deltas_.push_back(buffers[i % buffers.size()].slice(0, 0, rows * width).reshape({rows, width}));
  }
  capacity_ = rows;
}

void LayerPlan::load_weights() const {
  if (rounded_.defined()) ops::copy(state_.weights(), rounded_);
}

void LayerPlan::gather(const Dataset& data, const math::Batching& batching, std::int64_t rows) const {
  ops::gather(data, batching, state_.step_state(), first_rows(activations_.values.front(), rows), first_rows(targets_, rows));
}

void LayerPlan::learn(const math::Batching& batching, std::int64_t rows) const {
  const ScratchScope lend(scratch_);
  const Tensor targets = first_rows(targets_, rows);
  const Tensor row_losses = first_rows(row_losses_, rows);

  forward(activations_, rows);
  ops::loss(settings_.loss, first_rows(activations_.outputs, rows), targets, row_losses, first_rows(deltas_.back(), rows));
  branch(stages_.size(), [&] {
    ops::record_step(settings_.rule, settings_.schedule, batching, state_.step_state(), row_losses, targets,
                     stages_.back().width);
  });
  for (std::size_t index = stages_.size(); index-- > first_trained_;) backward(index, rows);

  for (const SideLane& lane : side_lanes_) {
    if (gpu::is_capturing(lane.stream)) Stream::current(settings_.device).wait_for(lane.stream);
  }
  ops::update(settings_.rule, state_.step_state(), gradients_, state_.weights(), state_.slots(), rounded_);
}

void LayerPlan::forward(const Activations& activations, std::int64_t rows) const {
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    const Stage& stage = stages_[i];
    const Tensor input = first_rows(activations.values[i], rows);
    const Tensor sums = first_rows(activations.sums[i], rows);
    const Tensor output = first_rows(activations.values[i + 1], rows);
    if (!stage.is_linear) {
      stage.layer->forward(stage.context, input, output);
      continue;
    }
    const bool relu = stage.activation && fuses_into_product(*stage.activation);
    linear::forward(stage.context, input, sums, relu);
    if (stage.activation && !relu) ops::activate(*stage.activation, sums, output);
  }
  if (stages_.back().dtype != DType::F32) {
    ops::copy(first_rows(activations.values.back(), rows), first_rows(activations.outputs, rows));
  }
}

void LayerPlan::backward(std::size_t index, std::int64_t rows) const {
  const Stage& stage = stages_[index];
  const LayerContext& context = stage.context;
  const Tensor input = first_rows(activations_.values[index], rows);
  const Tensor output = first_rows(activations_.values[index + 1], rows);
  const Tensor delta = first_rows(deltas_[index], rows);
  const Tensor input_delta = index > first_trained_ ? first_rows(deltas_[index - 1], rows) : Tensor();
  if (!stage.is_linear) return stage.layer->backward(context, input, output, delta, input_delta);

  if (stage.activation) {
    ops::activation_backward(*stage.activation, first_rows(activations_.sums[index], rows), output, delta, delta,
                             context.gradients.size() > 1 ? context.gradients[1] : Tensor());
  } else {
    branch(index + 1, [&] { linear::bias_gradient(context, delta); });
  }
  if (!input_delta.defined()) return linear::weight_gradient(context, input, delta);
  branch(index, [&] { linear::weight_gradient(context, input, delta); });
  linear::input_gradient(context, delta, input_delta);
}

void LayerPlan::branch(std::size_t lane, const std::function<void()>& work) const {
  if (side_lanes_.empty()) return work();
  const SideLane& side = side_lanes_[lane % side_lanes_.size()];
  side.stream.wait_for(Stream::current(settings_.device));
  const StreamScope scope(side.stream);
  const ScratchScope lend(side.scratch);
  work();
}

void LayerPlan::predict(const Dataset& data, const Tensor& outputs) const {
  const std::int64_t piece =
      std::min(data.rows(), std::max(settings_.rows_reserved(), kPredictElements / std::ranges::max(state_.model().widths)));
  const Activations activations = allocate_activations(piece, Tensor::empty);
  for (std::int64_t begin = 0; begin < data.rows(); begin += piece) {
    const std::int64_t rows = std::min(piece, data.rows() - begin);
    ops::gather({data.inputs.slice(0, begin, begin + rows), {}, data.input_scale}, ops::lone_batch(rows), nullptr,
                first_rows(activations.values.front(), rows), {});
    forward(activations, rows);
    ops::copy(first_rows(activations.outputs, rows), outputs.slice(0, begin, begin + rows));
  }
}

}  // namespace hl
