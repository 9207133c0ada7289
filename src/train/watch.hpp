#pragma once

#include <limits>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"
#include "train/evaluate.hpp"

namespace hl {

/// Validation after each epoch, and early stopping.
class Watch {
 public:
  Watch(TrainingState& state, Engine& engine, const FitOptions& options)
      : state_(state), engine_(engine), patience_(options.patience) {
    if (patience_ < 0) throw ValueError(text("fit: patience must be at least 0, but is ", patience_));
    if (patience_ > 0 && !options.validation) throw ValueError("fit: patience needs a validation set");
    if (!options.validation) return;
    rows_ = verified_rows("fit (validation)", *options.validation, state);
    if (rows_.rows() == 0) throw DataError("fit: the validation set has no rows");
  }

  [[nodiscard]] bool is_on() const { return rows_.inputs.defined(); }

  /// Spares each epoch the transfer of the validation set.
  void upload() {
    if (is_on()) rows_ = rows_.to(state_.settings().device);
  }

  void validate(Epoch& epoch) const {
    if (!is_on()) return;
    const Tensor& weights = state_.weights();
    const Tensor live = state_.settings().average_rate > 0.0F ? weights.clone() : Tensor();
    const auto put_back = [&] {
      if (live.defined()) weights.copy_from(live);
    };
    try {
      if (live.defined()) state_.copy_average_to(weights);
      const Metrics metrics = epoch.validation.emplace(evaluate(state_, engine_, rows_));
      if (patience_ > 0 && metrics.loss < best_loss()) keep(epoch);
    } catch (...) {
      put_back();
      throw;
    }
    put_back();
  }

  [[nodiscard]] bool has_run_out(const Epoch& epoch) const {
    const std::optional<Epoch>& best = state_.progress.best;
    return patience_ > 0 && best && epoch.number - best->number >= patience_;
  }

  /// Puts the best weights back, and says whose they are.
  [[nodiscard]] std::optional<Epoch> restore() const {
    if (patience_ == 0 || !state_.progress.best) return std::nullopt;
    state_.weights().copy_from(state_.progress.best_weights);
    Stream::current(state_.settings().device).synchronize();
    return state_.progress.best;
  }

 private:
  [[nodiscard]] double best_loss() const {
    const std::optional<Epoch>& best = state_.progress.best;
    return best && best->validation ? best->validation->loss : std::numeric_limits<double>::infinity();
  }

  void keep(const Epoch& epoch) const {
    Tensor& kept = state_.progress.best_weights;
    if (!kept.defined()) kept = lasting_zeros(state_.weights().shape(), DType::F32, state_.settings().device);
    kept.copy_from(state_.weights());
    state_.progress.best = epoch;
  }

  TrainingState& state_;
  Engine& engine_;
  std::int64_t patience_;
  Dataset rows_;
};

}  // namespace hl
