// Checks a trainer's settings, and turns them into the scalar structs that the kernels run.
#pragma once

#include "hotloop/trainer.hpp"
#include "kernels/catalog.hpp"
#include "layers/model_storage.hpp"
#include "math/step_state.hpp"

namespace hl {

struct Settings {
  /// Throws ValueError naming the setting that makes no sense.
  Settings(const Sequential& model, const Loss& chosen_loss, const Optimizer& optimizer,
           const TrainerOptions& options);

  Tensor class_weights;  ///< What a SoftCrossEntropy points to.
  AnyLoss loss;
  AnyRule rule;
  AnySchedule schedule;
  std::int64_t schedule_steps;  ///< 0 if the schedule spans each call of `fit`.
  std::int64_t batch;
  std::uint64_t seed;
  Device device;
  Precision precision;  ///< Never Auto.
  std::int64_t warmup;
  float clip_norm;     ///< 0 for none.
  float average_rate;  ///< 1 - the decay; 0 for no average.
  std::vector<std::string> frozen;

  [[nodiscard]] bool is_frozen(const std::string& parameter) const;
  /// Whether a step changes the parameter.
  [[nodiscard]] bool updates(const ModelStorage::Slot& slot) const {
    return slot.spec.role == Role::Tracked || (slot.spec.role == Role::Trained && !is_frozen(slot.name));
  }
  /// The optimizer's numbers for each parameter, and the moving average if there is one.
  [[nodiscard]] std::int64_t slots() const { return slots_of(rule) + (average_rate > 0.0F ? 1 : 0); }
  /// Before `fit` has given its length to a schedule that has none.
  [[nodiscard]] math::Timetable timetable() const {
    return {0, schedule_steps > 0 ? schedule_steps : 1, warmup, average_rate};
  }
  /// Each layer's seed derives from this and its position.
  [[nodiscard]] std::uint64_t noise_seed() const;

  /// The type of activations and of the weights that products read.
  [[nodiscard]] DType compute_type() const { return precision == Precision::BF16 ? DType::BF16 : DType::F32; }
  /// The rows that an executor makes room for at once. A very large batch may only mean "all rows", so the
  /// rest of its room waits for the data.
  [[nodiscard]] std::int64_t rows_reserved() const { return batch < 1024 ? batch : 1024; }
};

/// Throws ValueError, naming the layer, if one cannot train on so few rows.
void require_trainable_rows(std::string_view subject, std::int64_t rows, const std::vector<AnyLayer>& layers);

/// Whether the largest of some row or class weights leaves room for their products and sums in fp32.
[[nodiscard]] inline bool is_usable_weight(double largest) { return largest >= 1e-12 && largest <= 1e12; }
inline constexpr const char* kUsableWeights = "from 1e-12 to 1e12 (only their ratios matter)";

}  // namespace hl
