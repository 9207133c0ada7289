// Validation after each epoch of `fit`, and early stopping.
#pragma once

#include "train/executor.hpp"

namespace hl {

class Validator {
 public:
  /// `input_scale` is that of the training rows.
  Validator(TrainingState& state, AnyExecutor& executor, const FitOptions& options, float input_scale);

  [[nodiscard]] bool is_on() const { return rows_.inputs.defined(); }
  /// Spares each epoch the transfer of the validation set.
  void upload();
  /// Call when a `fit` takes up another, whose best weights were judged on a set that may have been
  /// different.
  void judge_best_again() const;

  /// Throws Interrupted, and changes nothing, if a stop comes between two pieces of the rows.
  void validate(Epoch& epoch) const;
  [[nodiscard]] bool has_run_out(const Epoch& epoch) const;
  /// Puts the best weights back, says whose they are, and forgets them.
  std::optional<Epoch> finish() const;

 private:
  /// Evaluates other weights than the model's, and leaves the model's as they are.
  [[nodiscard]] Metrics evaluate_with(const Tensor& weights) const;

  TrainingState& state_;
  AnyExecutor& executor_;
  std::int64_t patience_;
  const std::atomic<bool>* stop_;
  Dataset rows_;
};

}  // namespace hl
