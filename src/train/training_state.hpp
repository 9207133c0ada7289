// All that training has produced so far. Executors come and go; this stays.
#pragma once

#include "layers/model_storage.hpp"
#include "math/step_state.hpp"
#include "train/settings.hpp"

namespace hl {

/// What `fit` must remember if it is cut short.
struct FitProgress {
  std::int64_t goal = -1;  ///< The step at which it would have ended; -1 if it did end.
  std::optional<Epoch> best{};
  Tensor best_weights{};
};

class TrainingState {
 public:
  TrainingState(Sequential trained, Settings chosen);

  [[nodiscard]] const ModelStorage& model() const { return ModelStorage::of(model_); }
  [[nodiscard]] const Sequential& handle() const { return model_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  /// The model's flat fp32 parameters.
  [[nodiscard]] const Tensor& weights() const { return weights_; }
  /// The optimizer's [slots, parameters], and then the moving average if there is one.
  [[nodiscard]] const Tensor& slots() const { return slots_; }
  /// In the memory of the training device.
  [[nodiscard]] math::StepState* step_state() const {
    return static_cast<math::StepState*>(step_state_.raw_data());
  }

  [[nodiscard]] Noise noise() const {
    return {settings_.noise_seed(), reinterpret_cast<const std::int64_t*>(&step_state()->passes)};
  }
  /// Likewise. See rows::FlatParameters.
  [[nodiscard]] const math::Treatment* treatments() const {
    return static_cast<const math::Treatment*>(treatments_.raw_data());
  }
  /// What a TensorOptimizer keeps, by slot.
  [[nodiscard]] const std::vector<std::vector<Tensor>>& tensor_states() const { return tensor_states_; }
  /// The flat sums that `backward` adds to. The first call makes them, and so may not be recorded in a graph.
  [[nodiscard]] const Tensor& gradients() const;
  void clear_gradients();
  /// `group` is a place in Settings::groups.
  void set_lr(std::size_t group, std::optional<double> lr);

  /// Overwrites the trained parameters in a flat buffer with their moving average. It needs a step done.
  void copy_average_to(const Tensor& flat) const;

  FitProgress progress;
  bool has_gradients = false;  ///< `backward` has run since the last update.

  /// Whether someone else has taken the model, or a part of it, elsewhere since `reclaim_model`.
  [[nodiscard]] bool model_has_moved() const {
    return model().values.raw_data() != weights_.raw_data() || model().has_strays();
  }
  /// Brings the model to the training device, which makes executors built before obsolete.
  void reclaim_model();
  /// Brings it back to where the executor knows it, if it has moved.
  void recall_model() const {
    if (model_has_moved()) ModelStorage::of(model_).move_into(weights_);
  }

  /// Waits for the current stream and copies the step state. Throws, and clears, a fault that it holds.
  math::StepState read();
  /// The groups' rates stay those of the settings.
  void write(const math::StepState& state);
  /// Whether `read` would throw, as far as is known without waiting.
  [[nodiscard]] bool alarm_raised() const;

 private:
  [[nodiscard]] math::StepState& mirror() const { return *static_cast<math::StepState*>(mirror_.raw_data()); }

  Sequential model_;
  Settings settings_;
  Tensor weights_;
  Tensor slots_;
  std::vector<std::vector<Tensor>> tensor_states_;
  mutable Tensor gradients_;
  Tensor treatments_;
  Tensor step_state_;
  Tensor mirror_;  ///< On the host.
  Tensor alarm_;   ///< On the host, written by the device.
};

}  // namespace hl
