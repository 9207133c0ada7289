#include "train/validator.hpp"

#include <cmath>
#include <utility>

#include "hotloop/error.hpp"
#include "hotloop/poll.hpp"
#include "math/early_stopping.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"
#include "train/evaluate.hpp"

namespace hl {
namespace {

math::EarlyStopping early_stopping(std::int64_t patience, const std::optional<Epoch>& best) {
  if (!best) return {patience, 0, 0.0};
  return {patience, best->number, best->validation ? best->validation->loss : HUGE_VAL};
}

}  // namespace

Validator::Validator(TrainingState& state, AnyExecutor& executor, const FitOptions& options,
                     float input_scale)
    : state_(state), executor_(executor), patience_(options.patience), stop_(options.stop) {
  if (patience_ < 0) throw ValueError(text("fit: patience must be at least 0, but is ", patience_));
  if (patience_ > 0 && !options.validation) throw ValueError("fit: patience needs a validation set");
  if (!options.validation) return;
  Dataset given = *options.validation;
  given.input_scale = scale_for(given.inputs, given.input_scale, input_scale);
  rows_ = verified_rows("fit (validation)", given, state);
  if (rows_.rows() == 0) throw DataError("fit: the validation set has no rows");
}

void Validator::upload() {
  if (is_on()) rows_ = rows_.to(state_.settings().device);
}

Metrics Validator::evaluate_with(const Tensor& weights) const {
  const Tensor live = state_.weights().clone();
  state_.weights().copy_from(weights);
  try {
    const Metrics metrics = evaluate(state_, executor_, rows_);
    state_.weights().copy_from(live);
    return metrics;
  } catch (...) {
    state_.weights().copy_from(live);
    throw;
  }
}

void Validator::judge_best_again() const {
  FitProgress& progress = state_.progress;
  if (patience_ > 0 && progress.best) progress.best->validation = evaluate_with(progress.best_weights);
}

void Validator::validate(Epoch& epoch) const {
  if (!is_on()) return;
  const PollScope scope([this] {
    if (stop_ != nullptr && stop_->load()) throw Interrupted();
  });
  const bool averages = state_.settings().average_rate > 0.0F;
  const Tensor weights = averages ? state_.weights().clone() : state_.weights();
  if (averages) state_.copy_average_to(weights);
  const double loss =
      epoch.validation.emplace(averages ? evaluate_with(weights) : evaluate(state_, executor_, rows_)).loss;

  FitProgress& progress = state_.progress;
  if (!early_stopping(patience_, progress.best).improves(loss)) return;
  if (!progress.best && !std::isfinite(loss)) {
    throw DataError(text("fit: the validation loss is ", loss,
                         ", so early stopping cannot work; look for NaN or infinity in the validation set"));
  }
  if (!progress.best_weights.defined())
    progress.best_weights = lasting_zeros(weights.shape(), DType::F32, weights.device());
  progress.best_weights.copy_from(weights);
  progress.best = epoch;
}

bool Validator::has_run_out(const Epoch& epoch) const {
  return early_stopping(patience_, state_.progress.best).has_run_out(epoch.number);
}

std::optional<Epoch> Validator::finish() const {
  const FitProgress progress = std::exchange(state_.progress, {});
  if (patience_ == 0 || !progress.best) return std::nullopt;
  state_.weights().copy_from(progress.best_weights);
  Stream::current(state_.settings().device).synchronize();
  return progress.best;
}

}  // namespace hl
