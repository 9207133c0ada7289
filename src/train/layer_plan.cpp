#include "train/layer_plan.hpp"

#include <algorithm>

#include "kernels/scratch.hpp"
#include "layers/linear.hpp"

namespace hl {
namespace {

/// Up to this many elements in the widest activation, one kernel leaves much of a GPU idle.
constexpr std::int64_t kSmallElements = std::int64_t{1} << 19U;
constexpr std::int64_t kSmallScratchBytes = std::int64_t{4} << 20U;
constexpr std::int64_t kLargeScratchBytes = std::int64_t{16} << 20U;
constexpr std::size_t kSideLanes = 3;
/// `predict` works through its rows in pieces whose widest activation is about this large.
constexpr std::int64_t kPredictElements = std::int64_t{1} << 24U;

}  // namespace

LayerPlan::LayerPlan(const TrainingState& state, bool branches)
    : state_(state), settings_(state.settings()), branches_(branches) {
  const Sequential::Storage& model = state.model();
  const Device device = settings_.device;
  ops::prepare_matmul(device);
  if (settings_.compute_type() == DType::BF16) rounded_ = lasting_zeros({model.count}, DType::BF16, device);
  if (model.count <= kSlabElements) gradients_ = lasting_zeros({model.count}, DType::F32, device);

  stages_ = make_stages(state, rounded_.defined() ? rounded_ : state.weights());
  for (Stage& stage : stages_) {
    std::vector<Tensor>& gradients = stage.context.gradients;
    if (!in_slabs()) {
      gradients = model.views(stage.index, gradients_);
      continue;
    }
    for (const Sequential::Storage::Slot& slot : model.slots[stage.index]) {
      const bool has_slabs = stage.is_linear && gradients.empty();
      gradients.push_back(has_slabs ? Tensor() : lasting_zeros(slot.spec.shape, DType::F32, device));
    }
  }
  reserve(settings_.rows_reserved());
}

bool LayerPlan::head_fits() const {
  const Stage& last = stages_.back();
  return settings_.device.is_cuda() && rounded_.defined() && stages_.size() > 1 && last.is_linear &&
         !last.activation && stages_[stages_.size() - 2].activation &&
         Head::serves(last.input_width, last.width);
}

void LayerPlan::reserve(std::int64_t rows) {
  if (rows <= capacity_) return;
  const Device device = settings_.device;
  Stream::current(device).synchronize();  // Queued steps may still use the old buffers.
  capacity_ = 0;                          // If memory runs out below, the next call starts over.
  memory_ = {};
  side_lanes_.clear();

  const bool small = !in_slabs() && rows <= kSmallElements / std::ranges::max(state_.model().widths);
  fused_head_ = small && head_fits();
  const std::int64_t scratch_bytes = device.is_cpu() ? 0 : small ? kSmallScratchBytes : kLargeScratchBytes;
  scratch_ = lasting_zeros({scratch_bytes}, DType::U8, device);
  while (small && branches_ && side_lanes_.size() < kSideLanes) {
    side_lanes_.push_back({Stream(device), lasting_zeros({scratch_bytes}, DType::U8, device)});
  }
  using Use = PassMemory::Use;
  memory_ = {stages_, settings_, rows,
             small        ? Use::TrainOnBranches
             : in_slabs() ? Use::TrainInSlabs
                          : Use::Train};
  capacity_ = rows;
}

void LayerPlan::load_weights() const {
  if (rounded_.defined()) ops::copy(state_.weights(), rounded_);
}

void LayerPlan::gather(const Dataset& data, const math::Batching& batching, std::int64_t rows,
                       bool after_learn) const {
  // A whole update is the step's last kernel and touches nothing of a batch, so the two may overlap.
  ops::gather(data, batching, state_.step_state(), memory_.values[0].slice(0, 0, rows),
              memory_.targets.slice(0, 0, rows), after_learn && gradients_.numel() > 0);
}

void LayerPlan::learn(const math::Batching& batching, std::int64_t rows) {
  const ScratchScope lend(scratch_);
  const PassMemory pass = memory_.first_rows(rows);
  const std::size_t last = stages_.size() - 1;
  forks_ = 0;

  if (fused_head_) {
    forward(pass, last);
    ops::head(settings_.loss, stages_[last - 1].activation.value_or(AnyActivation()),
              stages_[last].context.parameters, pass.values[last], pass.targets, pass.row_losses,
              pass.deltas[last], pass.deltas[last - 1]);
  } else {
    forward(pass, stages_.size());
    ops::loss(settings_.loss, pass.outputs, pass.targets, pass.row_losses, pass.deltas[last]);
  }
  branch([&] {
    ops::record_step(settings_.rule, settings_.schedule, batching, state_.step_state(), pass.row_losses,
                     pass.targets, stages_[last].width);
  });
  for (std::size_t index = stages_.size(); index-- > 0;) {
    if (!stages_[index].learns) break;
    backward(pass, index);
    if (in_slabs()) update_in_slabs(pass, index);
  }

  for (std::size_t lane = 0; lane < std::min(forks_, side_lanes_.size()); ++lane) {
    Stream::current(settings_.device).wait_for(side_lanes_[lane].stream);
  }
  if (!in_slabs()) update(gradients_, 0);
}

void LayerPlan::forward(const PassMemory& pass, std::size_t count) const {
  for (std::size_t i = 0; i < count; ++i) {
    const Stage& stage = stages_[i];
    if (stage.is_linear) {
      linear::forward(stage.context, pass.values[i], pass.sums[i], stage.has_relu());
      if (stage.activation && !stage.has_relu())
        ops::activate(*stage.activation, pass.sums[i], pass.values[i + 1]);
    } else {
      stage.layer->forward(stage.context, pass.values[i], pass.values[i + 1]);
    }
  }
  if (count == stages_.size() && stages_.back().dtype != DType::F32)
    ops::copy(pass.values.back(), pass.outputs);
}

void LayerPlan::backward(const PassMemory& pass, std::size_t index) {
  const Stage& stage = stages_[index];
  const LayerContext& context = stage.context;
  const Tensor& input = pass.values[index];
  const Tensor& output = pass.values[index + 1];
  const Tensor& delta = pass.deltas[index];
  const Tensor input_delta = index > 0 ? pass.deltas[index - 1] : Tensor();
  if (!stage.is_linear) return stage.layer->backward(context, input, output, delta, input_delta);

  // The head kernel has already gone back through the last layer and the activation before it.
  const std::size_t from_end = stages_.size() - 1 - index;
  if (stage.activation && !(fused_head_ && from_end == 1)) {
    ops::activation_backward(*stage.activation, pass.sums[index], output, delta, delta,
                             context.gradients.size() > 1 ? context.gradients[1] : Tensor());
  } else if (context.gradients.size() > 1) {
    branch([&] { linear::bias_gradient(context, delta); });
  }
  if (!in_slabs()) {
    const auto weight_gradient = [&] {
      linear::weight_gradient(context, input, delta, context.gradients[0]);
    };
    input_delta.defined() ? branch(weight_gradient) : weight_gradient();
  }
  if (input_delta.defined() && !(fused_head_ && from_end == 0))
    linear::input_gradient(context, delta, input_delta);
}

void LayerPlan::update_in_slabs(const PassMemory& pass, std::size_t index) const {
  const Stage& stage = stages_[index];
  const std::vector<Sequential::Storage::Slot>& slots = state_.model().slots[stage.index];
  const Tensor& slab = pass.slabs[index];
  for (std::int64_t begin = 0; slab.defined() && begin < stage.width; begin += slab.size(0)) {
    const std::int64_t rows = std::min(slab.size(0), stage.width - begin);
    const Tensor gradient = slab.slice(0, 0, rows);
    linear::weight_gradient(stage.context, pass.values[index],
                            pass.deltas[index].slice(1, begin, begin + rows), gradient);
    update(gradient, slots[0].offset + begin * stage.input_width);
  }
  for (std::size_t i = slab.defined() ? 1 : 0; i < slots.size(); ++i)
    update(stage.context.gradients[i], slots[i].offset);
}

void LayerPlan::update(const Tensor& gradients, std::int64_t offset) const {
  ops::update(settings_.rule, state_.step_state(), gradients, offset, state_.weights(), state_.slots(),
              rounded_);
}

void LayerPlan::branch(const std::function<void()>& work) {
  if (side_lanes_.empty()) return work();
  const SideLane& side = side_lanes_[forks_++ % side_lanes_.size()];
  side.stream.wait_for(Stream::current(settings_.device));
  const StreamScope scope(side.stream);
  const ScratchScope lend(side.scratch);
  work();
}

void LayerPlan::predict(const Dataset& data, const Tensor& outputs) const {
  const std::int64_t piece =
      std::min(data.rows(), math::ceil_div(kPredictElements, std::ranges::max(state_.model().widths)));
  const PassMemory memory(stages_, settings_, piece, PassMemory::Use::Predict);
  for (std::int64_t begin = 0; begin < data.rows(); begin += piece) {
    const std::int64_t rows = std::min(piece, data.rows() - begin);
    const PassMemory pass = memory.first_rows(rows);
    ops::gather({data.inputs.slice(0, begin, begin + rows), {}, data.input_scale}, ops::lone_batch(rows),
                nullptr, pass.values[0], {});
    forward(pass, stages_.size());
    ops::copy(pass.outputs, outputs.slice(0, begin, begin + rows));
  }
}

}  // namespace hl
