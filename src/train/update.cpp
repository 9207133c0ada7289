#include "train/update.hpp"

#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"
#include "kernels/scratch.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

constexpr std::int64_t kBlock = math::Treatment::kBlock;
constexpr std::int64_t kTensorRuleScratchBytes = std::int64_t{4} << 20U;

}  // namespace

Updater::Updater(const TrainingState& state, Tensor rounded)
    : state_(state),
      settings_(state.settings()),
      rounded_(std::move(rounded)),
      lengths_(lasting_zeros({state.model().count / kBlock}, DType::F32, settings_.device)) {
  if (!settings_.tensor_rule) return;
  ops::prepare_matmul(settings_.device);
  scratch_ =
      lasting_zeros({settings_.device.is_cuda() ? kTensorRuleScratchBytes : 0}, DType::U8, settings_.device);
}

Record Updater::record_of(Record::Kind kind, const math::Batching& batching) const {
  return {.kind = kind,
          .batching = batching,
          .state = state_.step_state(),
          .groups = static_cast<int>(settings_.groups.size()),
          .clip_norm = settings_.clip_norm};
}

rows::FlatParameters Updater::flat(const Tensor& gradients, std::int64_t offset) const {
  const std::int64_t stride = state_.model().count;
  float* slots = state_.slots().data<float>() + offset;
  return {.state = state_.step_state(),
          .treatments = state_.treatments() == nullptr ? nullptr : state_.treatments() + offset / kBlock,
          .count = gradients.numel(),
          .gradients = gradients.data<float>(),
          .collected = false,
          .weights = state_.weights().data<float>() + offset,
          .slots = slots,
          .slot_stride = stride,
          .average = settings_.average_rate > 0.0F ? slots + slots_of(settings_.rule) * stride : nullptr,
          .rounded = rounded_.defined() ? static_cast<math::Bf16*>(rounded_.raw_data()) + offset : nullptr};
}

void Updater::record(Record::Kind kind, const math::Batching& batching, const Tensor& row_losses,
                     const Tensor& row_weights, const Tensor& targets,
                     const PartialGradients& gradients) const {
  Record record = record_of(kind, batching);
  record.labels = targets.dtype() == DType::I32 ? targets.data<math::i32>() : nullptr;
  record.classes = state_.model().widths.back();
  ops::record(settings_.rule, settings_.schedule, record, row_losses, row_weights, gradients);
}

void Updater::update(const Tensor& gradients, std::int64_t offset) const {
  ops::update(settings_.rule, flat(gradients, offset), settings_.device);
}

void Updater::collect(const Tensor& gradients, std::int64_t offset) const {
  rows::run(settings_.device, math::ceil_div(gradients.numel(), kBlock), kBlock,
            rows::Collect{flat(gradients, offset), state_.gradients().data<float>() + offset});
}

void Updater::finish_step(const math::Batching& batching, const Tensor& gradients) const {
  update_all(record_of(Record::Update, batching), gradients);
}

void Updater::apply_collected(const math::Batching& batching, float scale) const {
  Record record = record_of(Record::Update, batching);
  record.collected = true;
  record.scale = scale;
  update_all(record, state_.gradients());
}

void Updater::update_all(const Record& record, const Tensor& gradients) const {
  rows::FlatParameters all = flat(gradients, 0);
  all.collected = record.collected;
  rows::run(settings_.device, lengths_.numel(), kBlock, rows::SquaredLengths{all, lengths_.data<float>()});
  if (settings_.tensor_rule) {
    follow_tensor_rule(record, gradients);
  } else {
    ops::record(settings_.rule, settings_.schedule, record, lengths_);
  }
  ops::update(settings_.rule, all, settings_.device);
}

// The host cannot know whether the step has a fault, so the rule works on copies, which the device then takes
// or leaves. If the rule throws, the update is uncounted again; a recording is dropped as a whole.
void Updater::follow_tensor_rule(const Record& record, const Tensor& gradients) const {
  const Device device = settings_.device;
  const ScratchScope lend(scratch_);
  const math::StepState* step = state_.step_state();
  const Tensor counts = Tensor::wrap(state_.step_state(), {sizeof(math::StepState)}, DType::U8, device);
  const Tensor before =
      device.is_cuda() && gpu::is_capturing(Stream::current(device)) ? Tensor() : counts.clone();
  ops::record(settings_.rule, settings_.schedule, record, lengths_);
  const Tensor numbers = Tensor::empty({3 * std::ssize(settings_.groups)}, DType::F32, device);
  rows::run(device, std::ssize(settings_.groups), 1, rows::DescribeUpdate{step, numbers.data<float>()});

  std::map<std::size_t, ParameterUpdate> copies;
  for (std::size_t i = 0; i < settings_.treatments.size(); ++i) {
    if (settings_.treatments[i].kind != math::Treatment::Whole) continue;
    try {
      settings_.tensor_rule->update(copies[i] = copy_for_rule(i, gradients, numbers));
    } catch (const std::exception&) {
      if (before.defined()) counts.copy_from(before);
      rethrow_after(
          text(settings_.tensor_rule->name(), ", updating '", state_.model().slots[i].spec.name, "': "));
    }
  }
  for (const auto& [i, copy] : copies) {
    const rows::FlatParameters own = flat(copy.gradient, state_.model().slots[i].offset);
    rows::run_on_elements(copy.weight,
                          rows::Commit{step, copy.weight.data<float>(), own.weights, own.average});
    const std::vector<Tensor>& kept = state_.tensor_states()[i];
    for (std::size_t s = 0; s < kept.size(); ++s)
      rows::run_on_elements(kept[s], rows::Commit{step, copy.state[s].data<float>(), kept[s].data<float>()});
  }
}

ParameterUpdate Updater::copy_for_rule(std::size_t index, const Tensor& gradients,
                                       const Tensor& numbers) const {
  const ModelStorage::Slot& slot = state_.model().slots[index];
  const auto number = [&](std::int64_t which) {
    which += std::int64_t{3} * settings_.treatments[index].group;
    return numbers.slice(0, which, which + 1).reshape({});
  };
  ParameterUpdate copy{slot.spec.name,
                       slot.in(state_.weights()).clone(),
                       Tensor::empty(slot.spec.shape, DType::F32, settings_.device),
                       {},
                       number(0),
                       number(1),
                       number(2)};
  for (const Tensor& kept : state_.tensor_states()[index]) copy.state.push_back(kept.clone());
  rows::run_on_elements(copy.gradient,
                        rows::ScaleGradient{state_.step_state(), 1.0F, rows::floats(slot.in(gradients)),
                                            copy.gradient.data<float>()});
  return copy;
}

}  // namespace hl
