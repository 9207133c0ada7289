#include "io/sweep/refit.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "hotloop/error.hpp"
#include "io/sweep/cross_validation.hpp"
#include "io/sweep/seeds.hpp"
#include "io/table_model/settings.hpp"
#include "io/table_model/split.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

std::deque<const Trial*> candidates_in(const Sweep& sweep) {
  std::deque<const Trial*> candidates;
  for (const Trial& trial : sweep.trials) {
    if (!std::isnan(trial.score) && encoding_of(trial) == encoding_of(sweep.trials[0]))
      candidates.push_back(&trial);
  }
  return candidates;
}

/// Rows are held out only for members that stop early.
Split split_for(const std::deque<const Trial*>& candidates, const Table& table) {
  double validation = 0.0;
  for (const Trial* trial : candidates) validation = std::max(validation, chosen(trial->settings.validation));
  const TableSettings& best = candidates[0]->settings;
  return split_rows(table.column(best.target), table.rows(), validation, chosen(best.seed));
}

}  // namespace

void refit_best(Sweep& sweep, std::int64_t members, const Table& table, const SweepRun& run) {
  const auto all_diverged = [](const char* what) {
    return NonFiniteLoss(text(what, " diverged; search lower values of --lr"), 0);
  };
  std::deque<const Trial*> candidates = candidates_in(sweep);
  if (candidates.empty()) throw all_diverged("every trial");
  if (std::ssize(candidates) < members) {
    sweep.notes.push_back(text("Only ", candidates.size(),
                               " trials have a score and the best one's preprocessing, ",
                               "so the ensemble repeats them with other seeds."));
  }
  const Split split = split_for(candidates, table);
  const Encoder encoder = Encoder::fit(table, split.training, encoder_options_for(candidates[0]->settings));
  const Dataset data = encoder.encode(table, split.training);
  const Dataset validation = encoder.encode(table, split.validation);

  std::vector<Sequential> networks;
  std::optional<TableTraining> training;
  while (std::ssize(networks) < members) {
    if (candidates.empty()) throw all_diverged("on all rows, every one of the best trials");
    const Trial& trial = *candidates.front();
    candidates.pop_front();
    TableSettings settings = trial.settings;
    settings.seed = seed_for(chosen(settings.seed), Purpose::Refit, std::ssize(networks));
    const TableModel model(encoder, network_for(settings, encoder));
    Trainer trainer = trainer_for(
        settings, {.device = run.device, .executor = run.executor, .precision = run.precision}, model, data);
    FitOptions options{.epochs = chosen(settings.epochs), .stop = run.stop, .data_budget = run.memory_budget};
    if (validation.rows() > 0) {
      options.validation = validation;
      options.patience = chosen(settings.patience);
    }
    FitResult result;
    try {
      result = trainer.fit(data, options);
    } catch (const NonFiniteLoss&) {
      sweep.notes.push_back(text("Trial ", trial.number, " diverged on all rows, and was passed over."));
      continue;
    }
    if (result.stopped) {
      sweep.stopped = true;
      sweep.chosen.clear();
      return;
    }
    // An early stop has already put the best epoch's average into the model.
    networks.push_back(chosen(settings.average_decay) > 0.0 && !result.best ? trainer.average()
                                                                            : model.network());
    sweep.chosen.push_back(trial.number);
    candidates.push_back(&trial);
    if (!training) {
      training = {.model = model,
                  .settings = trial.settings,
                  .training_rows = split.training,
                  .validation_rows = split.validation,
                  .epochs = result.epochs,
                  .best_epoch = result.best ? result.best->number : 0,
                  .device = trainer.device(),
                  .executor = trainer.executor(),
                  .precision = trainer.precision()};
    }
    training->seconds += result.seconds;
    training->model = {encoder, networks};
    training->notes = sweep.notes;
  }
  sweep.training = std::move(training);
}

}  // namespace hl::io
