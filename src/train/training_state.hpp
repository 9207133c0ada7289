// All that training has produced so far. Executors come and go; this stays.
#pragma once

#include "layers/model_storage.hpp"
#include "math/step_state.hpp"
#include "train/settings.hpp"

namespace hl {

class TrainingState {
 public:
  TrainingState(Sequential trained, const Settings& chosen);

  [[nodiscard]] const Sequential::Storage& model() const { return model_.storage(); }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  /// The model's flat fp32 parameters.
  [[nodiscard]] const Tensor& weights() const { return weights_; }
  /// The optimizer's [slots, parameters].
  [[nodiscard]] const Tensor& slots() const { return slots_; }
  /// In the memory of the training device.
  [[nodiscard]] math::StepState* step_state() const {
    return static_cast<math::StepState*>(step_state_.raw_data());
  }

  /// Whether someone else has taken the model to another device since `reclaim_model`.
  [[nodiscard]] bool model_has_moved() const { return model().values.raw_data() != weights_.raw_data(); }
  /// Brings the model to the training device, which makes engines built before obsolete.
  void reclaim_model();

  /// Waits for the current stream and copies the step state. Throws, and clears, a fault that it holds.
  math::StepState read();
  void write(const math::StepState& state);
  /// Whether `read` would throw, as far as is known without waiting.
  [[nodiscard]] bool alarm_raised() const;

 private:
  [[nodiscard]] math::StepState& mirror() const { return *static_cast<math::StepState*>(mirror_.raw_data()); }

  Sequential model_;
  Settings settings_;
  Tensor weights_;
  Tensor slots_;
  Tensor step_state_;
  Tensor mirror_;  ///< On the host.
  Tensor alarm_;   ///< On the host, written by the device.
};

}  // namespace hl
