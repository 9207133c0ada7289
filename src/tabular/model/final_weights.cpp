#include "tabular/model/final_weights.hpp"

#include <algorithm>
#include <cmath>

#include "layers/model_storage.hpp"
#include "tabular/model/settings.hpp"

namespace hl::io {
namespace {

/// Of the last average's squared errors to the best epoch's, without the few rows that favour that epoch
/// most. One row that a good model gets far wrong can make one that has hardly learned look best.
double ratio_without_outliers(const Sequential& network, Trainer& trainer, const Dataset& validation) {
  const Tensor weights = ModelStorage::of(network).values;
  const Tensor best_weights = weights.clone();
  const std::vector<float> best = trainer.predict(validation).to_vector();
  weights.copy_from(ModelStorage::of(trainer.average()).values);
  const std::vector<float> last = trainer.predict(validation).to_vector();
  weights.copy_from(best_weights);
  Stream::current(trainer.device()).synchronize();

  struct Errors {
    double best = 0.0;
    double last = 0.0;
  };
  std::vector<Errors> rows;
  for (const double target : validation.targets.to_vector()) {
    const std::size_t row = rows.size();
    if (!std::isfinite(best[row] - last[row])) return HUGE_VAL;
    rows.push_back({std::pow(best[row] - target, 2), std::pow(last[row] - target, 2)});
  }
  std::ranges::sort(rows, {}, [](const Errors& row) { return row.last - row.best; });
  rows.resize(rows.size() - std::min<std::size_t>(rows.size() / 50, 3));
  Errors sums;
  for (const Errors& row : rows) sums = {sums.best + row.best, sums.last + row.last};
  return sums.last / sums.best;
}

/// The lowest loss may be luck, and then the average that has trained longest is the better bet.
bool prefers_last_average(const TableTraining& training, Trainer& trainer, const Dataset& validation) {
  if (chosen(training.settings.average_decay) == 0.0) return false;
  if (training.best_epoch == 0) return true;
  const double best = validation_loss_at(training.epochs, training.best_epoch);
  const double last = validation_loss_at(training.epochs, training.epochs.back().number);
  // BatchNorm's statistics are not averaged, and are now those of the best epoch.
  if (std::isinf(best) || training.settings.norm == "batch") return false;
  const double luck = 1 / std::sqrt(static_cast<double>(validation.rows()));
  if (validation.rows() < 500 && last <= best * (1 + luck)) return true;
  // A classifier's few large losses are its overconfidence, and so must count.
  return training.settings.loss == "mse" && last > best &&
         ratio_without_outliers(training.model.network(), trainer, validation) < 1 - luck;
}

}  // namespace

void choose_final_weights(TableTraining& training, Unfinished& run, const Dataset& validation) {
  const std::optional<EarlierBest>& earlier = run.earlier_best;
  if (earlier && earlier->loss < validation_loss_at(training.epochs, training.best_epoch)) {
    ModelStorage::of(training.model.network()).values.copy_from(earlier->weights);
    training.best_epoch = earlier->epoch;
  }
  if (prefers_last_average(training, run.trainer, validation)) {
    training.model = {training.model.encoder(), run.trainer.average()};
    training.best_epoch = 0;
  }
}

}  // namespace hl::io
