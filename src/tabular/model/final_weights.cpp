#include "tabular/model/final_weights.hpp"

#include <algorithm>
#include <cmath>

#include "hotloop/tensor_math.hpp"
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
  std::vector<Errors> rows(validation.rows());
  const std::vector<float> targets = validation.targets.to_vector();
  const std::vector<float> counts =
      validation.weights.defined() ? validation.weights.to_vector() : std::vector(rows.size(), 1.0F);
  for (std::size_t cell = 0; cell < targets.size(); ++cell) {
    const std::size_t row = cell / (targets.size() / rows.size());
    const double target = targets[cell];
    if (!std::isfinite(best[cell] - last[cell])) return HUGE_VAL;
    rows[row].best += counts[row] * std::pow(best[cell] - target, 2);
    rows[row].last += counts[row] * std::pow(last[cell] - target, 2);
  }
  std::ranges::sort(rows, {}, [](const Errors& row) { return row.last - row.best; });
  rows.resize(rows.size() - std::min<std::size_t>(rows.size() / 50, 3));
  Errors sums;
  for (const Errors& row : rows) sums = {sums.best + row.best, sums.last + row.last};
  return sums.last / sums.best;
}

/// The weights halfway from the best epoch's to the last average, if their loss is at most `limit`.
std::optional<Sequential> halfway_within(double limit, const Sequential& network, Trainer& trainer,
                                         const Dataset& validation) {
  const Tensor weights = ModelStorage::of(network).values;
  const Sequential best = network.clone();
  weights.copy_from((weights + ModelStorage::of(trainer.average()).values) / 2);
  const Sequential halfway = network.clone();
  const double loss = trainer.evaluate(validation).loss;
  weights.copy_from(ModelStorage::of(best).values);
  Stream::current(trainer.device()).synchronize();
  return loss <= limit ? std::optional(halfway) : std::nullopt;
}

/// The lowest loss may be luck, and then weights that have trained longer are the better bet.
std::optional<Sequential> later_weights(const TableTraining& training, Trainer& trainer,
                                        const Dataset& validation) {
  if (chosen(training.settings.average_decay) == 0.0) return std::nullopt;
  if (training.best_epoch == 0) return trainer.average();
  const double best = validation_loss_at(training.epochs, training.best_epoch);
  const double last = validation_loss_at(training.epochs, training.epochs.back().number);
  // BatchNorm's statistics are not averaged, and are now those of the best epoch.
  if (std::isinf(best) || training.settings.norm == "batch") return std::nullopt;
  const double luck = 1 / std::sqrt(static_cast<double>(validation.rows()));
  const bool has_few_rows = validation.rows() < 500;
  if (has_few_rows && last <= best * (1 + luck)) return trainer.average();
  // A classifier's few large losses are its overconfidence, and so must count.
  if (training.settings.loss != "mse" || !(last > best)) return std::nullopt;
  const Sequential& network = training.model.network();
  if (ratio_without_outliers(network, trainer, validation) < 1 - luck) return trainer.average();
  // Without this step between them, rounding could decide between two models that are far apart.
  return has_few_rows ? halfway_within(best * (1 + luck), network, trainer, validation) : std::nullopt;
}

}  // namespace

void choose_final_weights(TableTraining& training, Unfinished& run, const Dataset& validation) {
  const std::optional<EarlierBest>& earlier = run.earlier_best;
  if (earlier && earlier->loss < validation_loss_at(training.epochs, training.best_epoch)) {
    ModelStorage::of(training.model.network()).values.copy_from(earlier->weights);
    training.best_epoch = earlier->epoch;
  }
  if (const std::optional<Sequential> later = later_weights(training, run.trainer, validation)) {
    training.model = {training.model.encoder(), *later};
    training.best_epoch = 0;
  }
}

}  // namespace hl::io
