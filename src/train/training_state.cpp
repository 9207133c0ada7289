#include "train/training_state.hpp"

#include <algorithm>
#include <utility>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"

namespace hl {
namespace {

static_assert(offsetof(math::StepState, position.step) == 0, "a layer's noise reads the step there");
constexpr std::int64_t kStateBytes = sizeof(math::StepState);

/// Host memory that `device` can reach. Training on the CPU must not start CUDA.
Tensor host_memory(Shape shape, DType dtype, Device device) {
  return device.is_cuda() ? Tensor::pinned(std::move(shape), dtype)
                          : Tensor::empty(std::move(shape), dtype, device);
}

}  // namespace

TrainingState::TrainingState(Sequential trained, Settings chosen)
    : model_(std::move(trained)),
      settings_(std::move(chosen)),
      slots_(lasting_zeros({settings_.slots(), model().count}, DType::F32, settings_.device)),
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

  for (const Role role : {Role::Trained, Role::Tracked}) {
    for (const auto& slots : model().slots) {
      for (const ModelStorage::Slot& slot : slots) {
        if (slot.spec.role != role || !settings_.updates(slot) || slot.count == 0) continue;
        if (updated_.empty() || updated_.back().end != slot.offset || updated_.back().role != role)
          updated_.push_back({slot.offset, 0, role});
        updated_.back().end = slot.end();
      }
    }
  }
}

void TrainingState::copy_average_to(const Tensor& flat) const {
  const Tensor average = slots_.slice(0, slots_.size(0) - 1, slots_.size(0)).reshape({flat.numel()});
  for (const Range& range : updated_) {
    if (range.role == Role::Trained)
      flat.slice(0, range.begin, range.end).copy_from(average.slice(0, range.begin, range.end));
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
  write(state);
  const std::int64_t step = state.position.step + 1;
  if (fault == math::Fault::BadLabel) {
    throw_bad_label(text("step ", step), state.bad_row, state.bad_label, model_.output_width());
  }
  throw NonFiniteLoss(
      text("the loss is not finite at step ", step,
           ", which was not applied: lower the learning rate, or look for NaN or infinity in the data"),
      step);
}

void TrainingState::write(const math::StepState& state) {
  mirror() = state;
  step_state_.copy_from(mirror_);
}

bool TrainingState::alarm_raised() const {
  return *static_cast<volatile std::int32_t*>(alarm_.raw_data()) != 0;
}

}  // namespace hl
