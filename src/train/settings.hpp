// Checks a trainer's settings, and turns them into the scalar structs that the kernels run.
#pragma once

#include "hotloop/trainer.hpp"
#include "kernels/catalog.hpp"
#include "layers/model_storage.hpp"
#include "math/step_state.hpp"

namespace hl {

struct Settings {
  /// Throws ValueError naming the setting that makes no sense. An objective is its own loss.
  Settings(const Sequential& model, const Loss& chosen_loss, const AnyOptimizer& optimizer,
           const TrainerOptions& options)
      : Settings(model, chosen_loss, detail::OptimizerParts::in(optimizer), options) {}
  Settings(const Sequential& model, const Loss& chosen_loss, const detail::OptimizerParts& optimizer,
           const TrainerOptions& options);

  Tensor class_weights;  ///< What a SoftCrossEntropy points to.
  AnyLoss loss;
  AnyRule rule;
  std::shared_ptr<const TensorOptimizer> tensor_rule;  ///< May be null.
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
  /// The optimizer's own, with a rate and a decay and no names; then the user's.
  std::vector<ParameterGroup> groups;
  std::vector<std::optional<double>> set_lrs;  ///< What Trainer::set_lr has given each of those.
  std::vector<math::Treatment> treatments;     ///< One for each of the model's slots.

  /// Optimizers of one name can take up each other's state.
  [[nodiscard]] std::string optimizer_name() const;
  [[nodiscard]] double lr(std::size_t group) const;
  /// With what it leaves unset filled in.
  [[nodiscard]] math::Group group(std::size_t index) const;
  /// Whether nothing can be updated until the whole gradient is known.
  [[nodiscard]] bool needs_whole_gradient() const { return clip_norm > 0.0F || tensor_rule != nullptr; }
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

[[nodiscard]] std::map<std::string, double> settings_of(const detail::Named& named);

/// Throws ValueError, naming the layer, if one cannot train on so few rows.
void require_trainable_rows(std::string_view subject, std::int64_t rows, const std::vector<AnyLayer>& layers);

/// Whether the largest of some row or class weights leaves room for their products and sums in fp32.
[[nodiscard]] inline bool is_usable_weight(double largest) { return largest >= 1e-12 && largest <= 1e12; }
inline constexpr const char* kUsableWeights = "from 1e-12 to 1e12 (only their ratios matter)";

}  // namespace hl
