#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "hotloop/table_training.hpp"
#include "io/table_model/run_file.hpp"
#include "io/table_model/settings.hpp"
#include "io/table_model/split.hpp"
#include "layers/model_storage.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using io::chosen;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Settles the rows, the encoder, the settings and the network.
TableTraining plan(const Table& table, const TableSettings& given, const std::optional<io::SavedRun>& saved) {
  TableSettings settings = saved ? saved->settings_for(given, table) : given;
  if (settings.target.empty()) throw ValueError("--target must name the column to predict");
  const Column target = table.column(settings.target);
  io::choose_data_defaults(settings, table.rows(), std::ssize(table.columns()));
  io::Split split = io::split_rows(target, table.rows(), chosen(settings.validation), chosen(settings.seed));
  const Encoder encoder =
      saved ? saved->encoder() : Encoder::fit(table, split.training, io::encoder_options_for(settings));
  split.validation = encoder.target_rows(table, split.validation).usable;
  if (split.validation.empty()) {
    if (chosen(settings.patience) > 0 && settings.validation == 0.0)
      throw ValueError("--patience needs validation rows; set --validation above 0");
    settings.patience = 0;
  }
  io::choose_training_defaults(settings, encoder, std::ssize(split.training));

  std::vector<std::string> notes = table.notes();
  notes.insert(notes.end(), encoder.notes().begin(), encoder.notes().end());
  if (target.missing() > 0) notes.push_back(text("Left out ", target.missing(), " rows without a target."));
  return {{encoder, io::network_for(settings, encoder)},
          settings,
          notes,
          std::move(split.training),
          std::move(split.validation)};
}

/// Trains to the end or to a stop. A checkpoint is a pause, after which `fit` takes up where it was.
void fit_with_checkpoints(TableTraining& training, Trainer& trainer, const Dataset& data,
                          const Dataset& validation, const TableRun& run, const std::function<void()>& save) {
  const auto must_stop = [&] { return run.stop != nullptr && run.stop->load(); };
  std::atomic<bool> pause = false;
  Clock::time_point resumed;
  double interval = run.save_every;
  const auto look = [&] { pause = must_stop() || (!run.out.empty() && seconds_since(resumed) >= interval); };
  // A finished model that is trained further has epochs behind it that its new trainer has not.
  const std::int64_t earlier =
      (training.epochs.empty() ? 0 : training.epochs.back().number) - trainer.epochs();

  FitOptions options{
      .stop = &pause, .patience = chosen(training.settings.patience), .data_budget = run.data_budget};
  if (validation.rows() > 0) options.validation = validation;
  options.on_progress = [&](const Progress& /*progress*/) {
    if (run.on_progress) run.on_progress();
    look();
  };
  options.on_epoch = [&](const Epoch& epoch) {
    training.epochs.push_back({earlier + epoch.number, epoch.loss, epoch.validation});
    if (run.on_epoch) run.on_epoch(training.epochs.back());
    look();
  };
  while (!training.stopped) {
    options.epochs = chosen(training.settings.epochs) - earlier - trainer.epochs();
    pause = must_stop();
    resumed = Clock::now();
    const FitResult result = trainer.fit(data, options);
    training.seconds += result.seconds;
    if (result.best) training.best_epoch = earlier + result.best->number;
    if (!result.stopped) return;

    const Clock::time_point paused = Clock::now();
    training.stopped = must_stop();
    if (!run.out.empty()) save();
    interval = std::max(run.save_every, 10 * (result.setup_seconds + seconds_since(paused)));
  }
}

/// Among few validation rows the lowest loss is largely luck, and the average that has trained longest is the
/// better bet unless it is clearly worse.
bool prefers_last_average(const TableTraining& training) {
  if (chosen(training.settings.average_decay) == 0.0) return false;
  if (training.best_epoch == 0) return true;
  const double best = io::validation_loss_at(training.epochs, training.best_epoch);
  const auto rows = static_cast<double>(training.validation_rows.size());
  // BatchNorm's statistics are not averaged, and are now those of the best epoch.
  if (rows >= 500 || std::isinf(best) || training.settings.norm == "batch") return false;
  return io::validation_loss_at(training.epochs, training.epochs.back().number) <=
         best * (1 + 1 / std::sqrt(rows));
}

}  // namespace

TableTraining train_table(const Table& table, const TableSettings& settings, const TableRun& run) {
  if (!(run.save_every >= 0.0))
    throw ValueError(text("--save-every must be at least 0, but is ", run.save_every));
  if (run.resume && run.out.empty()) throw ValueError("--resume needs --out");
  if (!run.out.empty()) require_writable(run.out);
  std::optional<io::SavedRun> saved;
  if (run.resume && std::filesystem::exists(run.out)) saved.emplace(run.out);

  TableTraining training = plan(table, settings, saved);
  const Encoder encoder = training.model.encoder();
  const Dataset data = encoder.encode(table, training.training_rows);
  const Dataset validation = encoder.encode(table, training.validation_rows);
  const std::uint32_t fingerprint = run.out.empty() ? 0 : io::fingerprint_of(data, validation);
  io::Unfinished unfinished{io::trainer_for(training.settings, run, training.model, data)};
  Trainer& trainer = unfinished.trainer;
  training.device = trainer.device();
  training.executor = trainer.executor();
  training.precision = trainer.precision();
  if (run.executor == Executor::Auto && run.device.is_cuda() && training.executor != Executor::Fused)
    training.notes.push_back(text("Not on the fused executor: ", trainer.executor_reason(), "."));
  if (run.resume && !saved)
    training.notes.emplace_back("There is nothing to resume, so training starts anew.");

  const bool has_work = !saved || saved->restore(training, fingerprint, unfinished);
  std::optional<io::KeptCopy> to_keep;
  std::error_code absent;
  if (has_work && (saved ? saved->is_finished() : std::filesystem::is_regular_file(run.out, absent))) {
    to_keep = io::KeptCopy::planned_for(run.out);
    training.notes.push_back(text(
        run.out.string(), " exists, and will be replaced. If this run stops early, the old file is kept as ",
        to_keep->path_beside(run.out).string(), "."));
  }
  const auto save_checkpoint = [&] {
    if (to_keep) {
      to_keep->make(run.out);
      unfinished.kept = std::exchange(to_keep, std::nullopt);
    }
    io::save_run(training, fingerprint, &unfinished, run.out);
  };

  if (run.on_start) run.on_start(training);
  if (!has_work) return training;
  fit_with_checkpoints(training, trainer, data, validation, run, save_checkpoint);
  if (training.stopped) return training;

  const std::optional<io::EarlierBest>& earlier = unfinished.earlier_best;
  if (earlier && earlier->loss < io::validation_loss_at(training.epochs, training.best_epoch)) {
    ModelStorage::of(training.model.network()).values.copy_from(earlier->weights);
    training.best_epoch = earlier->epoch;
  }
  if (prefers_last_average(training)) {
    training.model = {encoder, trainer.average()};
    training.best_epoch = 0;
  }
  if (!run.out.empty()) io::save_run(training, fingerprint, nullptr, run.out);
  if (unfinished.kept) unfinished.kept->remove(run.out);
  return training;
}

}  // namespace hl
