#include "train/training_state.hpp"

#include <algorithm>
#include <utility>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"

namespace hl {
namespace {

constexpr std::int64_t kStateBytes = sizeof(math::StepState);

/// Host memory that `device` can reach. Training on the CPU must not start CUDA.
Tensor host_memory(Shape shape, DType dtype, Device device) {
  return device.is_cuda() ? Tensor::pinned(std::move(shape), dtype)
                          : Tensor::empty(std::move(shape), dtype, device);
}

Tensor treatments_by_block(const ModelStorage& model, const Settings& settings) {
  // Looking a treatment up costs a small model's update a trip to memory.
  const auto is_usual = [](math::Treatment own) {
    return own == math::Treatment{math::Treatment::Elementwise, 0};
  };
  if (std::ranges::all_of(settings.treatments, is_usual)) return {};
  std::vector<math::Treatment> blocks;
  for (std::size_t i = 0; i < model.slots.size(); ++i)
    blocks.resize(static_cast<std::size_t>(model.slots[i].end() / math::Treatment::kBlock),
                  settings.treatments[i]);
  const Shape bytes{std::ssize(blocks) * std::int64_t{sizeof(math::Treatment)}};
  Tensor result = lasting_zeros(bytes, DType::U8, settings.device);
  if (!blocks.empty()) result.copy_from(Tensor::wrap(blocks.data(), bytes, DType::U8, Device::cpu()));
  return result;
}

}  // namespace

TrainingState::TrainingState(Sequential trained, Settings chosen)
    : model_(std::move(trained)),
      settings_(std::move(chosen)),
      slots_(lasting_zeros({settings_.slots(), model().count}, DType::F32, settings_.device)),
      tensor_states_(model().slots.size()),
      treatments_(treatments_by_block(model(), settings_)),
      step_state_(lasting_zeros({kStateBytes}, DType::U8, settings_.device)),
      mirror_(host_memory({kStateBytes}, DType::U8, settings_.device)),
      alarm_(host_memory({}, DType::I32, settings_.device)) {
  reclaim_model();
  alarm_.fill(0);
  math::StepState first{};
  first.timetable = settings_.timetable();
  first.last_loss = math::not_a_number();
  first.alarm = alarm_.data<std::int32_t>();
  write(first);

  for (std::size_t i = 0; i < tensor_states_.size(); ++i) {
    if (settings_.treatments[i].kind != math::Treatment::Whole) continue;
    for (const Shape& shape : settings_.tensor_rule->state(model().slots[i].spec.shape))
      tensor_states_[i].push_back(lasting_zeros(shape, DType::F32, settings_.device));
  }
}

const Tensor& TrainingState::gradients() const {
  if (!gradients_.defined()) gradients_ = lasting_zeros({model().count}, DType::F32, settings_.device);
  return gradients_;
}

void TrainingState::clear_gradients() {
  if (gradients_.defined()) gradients_.fill(0);
  has_gradients = false;
}

void TrainingState::set_lr(std::size_t group, std::optional<double> lr) {
  if (std::exchange(settings_.set_lrs[group], lr) == lr) return;
  for (std::size_t i = 0; i < settings_.groups.size(); ++i) {
    if (i != group && group != 0) continue;  // Others may follow the optimizer's.
    Tensor::wrap(&step_state()->groups[i].lr, {}, DType::F32, settings_.device).fill(settings_.group(i).lr);
  }
}

void TrainingState::copy_average_to(const Tensor& flat) const {
  const Tensor average = slots_.slice(0, slots_.size(0) - 1, slots_.size(0)).reshape({flat.numel()});
  const std::vector<ModelStorage::Slot>& slots = model().slots;
  for (std::size_t first = 0, last = 0; first < slots.size(); first = ++last) {
    if (!settings_.treatments[first].is_trained()) continue;
    while (last + 1 < slots.size() && settings_.treatments[last + 1].is_trained()) ++last;
    flat.slice(0, slots[first].offset, slots[last].end())
        .copy_from(average.slice(0, slots[first].offset, slots[last].end()));
  }
}

void TrainingState::reclaim_model() {
  ModelStorage::of(model_).place(settings_.device, settings_.seed);
  weights_ = model().values;
}

math::StepState TrainingState::read() {
  mirror_.copy_from(step_state_);
  math::StepState state = mirror();
  const math::Fault fault = std::exchange(state.fault, math::Fault::None);
  if (fault == math::Fault::None) return state;

  state.halted = 0;
  alarm_.fill(0);
  clear_gradients();
  write(state);
  const std::int64_t step = state.position.step + 1;
  if (fault == math::Fault::BadLabel) {
    throw_bad_label(text("step ", step), state.bad_row, state.bad_label, model_.output_width());
  }
  throw NonFiniteLoss(
      text(fault == math::Fault::NonFiniteGradient ? "the gradient" : "the loss", " is not finite at step ",
           step, ", which was not applied: lower the learning rate, or look for NaN or infinity in the data"),
      step);
}

void TrainingState::write(const math::StepState& state) {
  mirror() = state;
  for (std::size_t i = 0; i < settings_.groups.size(); ++i) mirror().groups[i] = settings_.group(i);
  step_state_.copy_from(mirror_);
}

bool TrainingState::alarm_raised() const {
  return *static_cast<volatile std::int32_t*>(alarm_.raw_data()) != 0;
}

}  // namespace hl
