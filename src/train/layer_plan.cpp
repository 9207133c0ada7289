#include "train/layer_plan.hpp"

#include <algorithm>

#include "kernels/rows/work.hpp"
#include "kernels/scratch.hpp"
#include "layers/calls.hpp"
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
constexpr std::int64_t kClipPiece = 1024;

LayerContext context_of(const Stage& stage, const std::vector<Tensor>& scratch, bool training) {
  LayerContext context = stage.context;
  context.scratch = scratch;
  context.training = training;
  return context;
}

}  // namespace

LayerPlan::LayerPlan(const TrainingState& state, bool branches)
    : state_(state), settings_(state.settings()), branches_(branches) {
  const ModelStorage& model = state.model();
  const Device device = settings_.device;
  ops::prepare_matmul(device);
  if (settings_.compute_type() == DType::BF16) rounded_ = lasting_zeros({model.count}, DType::BF16, device);
  if (model.count <= kSlabElements || settings_.clip_norm > 0.0F)
    gradients_ = lasting_zeros({model.count}, DType::F32, device);
  if (settings_.clip_norm > 0.0F)
    lengths_ = lasting_zeros({math::ceil_div(model.count, kClipPiece)}, DType::F32, device);

  stages_ = make_stages(state, rounded_.defined() ? rounded_ : state.weights());
  for (Stage& stage : stages_) {
    const std::vector<ModelStorage::Slot>& slots = model.slots[stage.index];
    if (std::ranges::none_of(slots, [&](const auto& slot) { return state.settings().updates(slot); }))
      continue;
    std::vector<Tensor>& gradients = stage.context.gradients;
    gradients = in_slabs() ? std::vector<Tensor>(slots.size()) : model.views(stage.index, gradients_);
    // A gradient that is not applied stays out of the flat buffer, whose length may be clipped.
    for (std::size_t i = in_slabs() && stage.is_linear ? 1 : 0; i < slots.size(); ++i) {
      if (in_slabs() || !state.settings().updates(slots[i]))
        gradients[i] = lasting_zeros(slots[i].spec.shape, DType::F32, device);
    }
  }
  reserve(settings_.rows_reserved());
}

bool LayerPlan::head_fits() const {
  if (settings_.device.is_cpu() || !rounded_.defined() || stages_.size() < 2) return false;
  const Stage& last = stages_.back();
  const Stage& before = stages_[stages_.size() - 2];
  return last.is_linear && !last.activation && before.learns && before.activation &&
         narrowed_to<PlainActivation>(*before.activation) && narrowed_to<PlainLoss>(settings_.loss) &&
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
  ops::gather(data, batching, state_.step_state(),
              {memory_.values[0].slice(0, 0, rows), memory_.targets.slice(0, 0, rows), 1.0F,
               data.weights.defined() ? memory_.row_weights.slice(0, 0, rows) : Tensor()},
              after_learn && !in_slabs() && !state_.updated().empty());
}

void LayerPlan::learn(const math::Batching& batching, std::int64_t rows, bool has_weights) {
  const ScratchScope lend(scratch_);
  const PassMemory pass = memory_.first_rows(stages_, rows);
  const Tensor row_weights = has_weights || weighs_rows(settings_.loss) ? pass.row_weights : Tensor();
  const std::size_t last = stages_.size() - 1;
  forks_ = 0;
  used_head_ = fused_head_ && !has_weights;

  if (used_head_) {
    forward(pass, last, /*training=*/true);
    ops::head(narrowed_to<PlainLoss>(settings_.loss).value_or(PlainLoss()),
              narrowed_to<PlainActivation>(stages_[last - 1].activation.value_or(AnyActivation()))
                  .value_or(PlainActivation()),
              stages_[last].context.parameters, pass.values[last], pass.targets, pass.row_losses,
              pass.deltas[last], pass.deltas[last - 1]);
  } else {
    forward(pass, stages_.size(), /*training=*/true);
    ops::loss(settings_.loss, pass.outputs, pass.targets, pass.row_losses, pass.deltas[last],
              has_weights ? row_weights : Tensor(), row_weights);
  }
  branch([&] {
    ops::record_step(settings_.rule, settings_.schedule, batching, state_.step_state(), pass.row_losses,
                     row_weights, pass.targets, stages_[last].width);
  });
  for (std::size_t index = stages_.size(); index-- > 0;) {
    if (!stages_[index].learns) break;
    backward(pass, index);
    if (in_slabs()) update_in_slabs(pass, index);
  }

  for (std::size_t lane = 0; lane < std::min(forks_, side_lanes_.size()); ++lane) {
    Stream::current(settings_.device).wait_for(side_lanes_[lane].stream);
  }
  if (in_slabs()) return;
  if (lengths_.defined()) clip();
  for (const TrainingState::Range& range : state_.updated())
    update(gradients_.slice(0, range.begin, range.end), range.begin, range.role);
}

void LayerPlan::forward(const PassMemory& pass, std::size_t count, bool training) const {
  for (std::size_t i = 0; i < count; ++i) {
    const Stage& stage = stages_[i];
    if (stage.is_linear) {
      linear::forward(stage.context, pass.values[i], pass.sums[i], stage.has_relu());
      if (stage.activation && !stage.has_relu())
        ops::activate(*stage.activation, pass.sums[i], pass.values[i + 1]);
    } else {
      try {
        stage.layer->forward(context_of(stage, pass.scratch[i], training), pass.values[i],
                             pass.values[i + 1]);
      } catch (const std::exception&) {
        rethrow_naming(*stage.layer, stage.index, "forward");
      }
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
  if (!stage.is_linear) {
    try {
      return stage.layer->backward(context_of(stage, pass.scratch[index], /*training=*/true), input, output,
                                   delta, input_delta);
    } catch (const std::exception&) {
      rethrow_naming(*stage.layer, stage.index, "backward");
    }
  }

  // The head kernel has already gone back through the last layer and the activation before it.
  const std::size_t from_end = stages_.size() - 1 - index;
  if (stage.activation && !(used_head_ && from_end == 1)) {
    ops::activation_backward(*stage.activation, pass.sums[index], output, delta, delta,
                             context.gradients.size() > 1 ? context.gradients[1] : Tensor());
  } else if (context.gradients.size() > 1) {
    branch([&] { linear::bias_gradient(context, delta); });
  }
  if (!in_slabs() && !context.gradients.empty()) {
    const auto weight_gradient = [&] {
      linear::weight_gradient(context, input, delta, context.gradients[0]);
    };
    input_delta.defined() ? branch(weight_gradient) : weight_gradient();
  }
  if (input_delta.defined() && !(used_head_ && from_end == 0))
    linear::input_gradient(context, delta, input_delta);
}

void LayerPlan::update_in_slabs(const PassMemory& pass, std::size_t index) const {
  const Stage& stage = stages_[index];
  const std::vector<ModelStorage::Slot>& slots = state_.model().slots[stage.index];
  const Tensor& slab = pass.slabs[index];
  for (std::int64_t begin = 0; slab.defined() && state_.settings().updates(slots[0]) && begin < stage.width;
       begin += slab.size(0)) {
    const std::int64_t rows = std::min(slab.size(0), stage.width - begin);
    const Tensor gradient = slab.slice(0, 0, rows);
    linear::weight_gradient(stage.context, pass.values[index],
                            pass.deltas[index].slice(1, begin, begin + rows), gradient);
    update(gradient, slots[0].offset + begin * stage.input_width, Role::Trained);
  }
  for (std::size_t i = slab.defined() ? 1 : 0; i < slots.size(); ++i) {
    if (state_.settings().updates(slots[i]))
      update(stage.context.gradients[i], slots[i].offset, slots[i].spec.role);
  }
}

void LayerPlan::clip() const {
  std::int64_t count = 0;
  for (const TrainingState::Range& range : state_.updated())
    count = range.role == Role::Trained ? range.end : count;
  if (count == 0) return;
  const std::int64_t pieces = math::ceil_div(count, kClipPiece);
  rows::run(settings_.device, pieces, kClipPiece,
            rows::SquaredLengths{gradients_.data<float>(), count, lengths_.data<float>()});
  rows::run(settings_.device, 1, pieces,
            rows::Clip{lengths_.data<float>(), settings_.clip_norm, state_.step_state()});
}

void LayerPlan::update(const Tensor& gradients, std::int64_t offset, Role role) const {
  if (role == Role::Tracked) {
    return rows::run(
        settings_.device, gradients.numel(), 1,
        rows::Commit{state_.step_state(), gradients.data<float>(), state_.weights().data<float>() + offset,
                     rounded_.defined() ? static_cast<math::Bf16*>(rounded_.raw_data()) + offset : nullptr});
  }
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
    const PassMemory pass = memory.first_rows(stages_, rows);
    ops::gather({data.inputs.slice(0, begin, begin + rows), {}, data.input_scale}, ops::lone_batch(rows),
                nullptr, {pass.values[0]});
    forward(pass, stages_.size(), /*training=*/false);
    ops::copy(pass.outputs, outputs.slice(0, begin, begin + rows));
  }
}

}  // namespace hl
