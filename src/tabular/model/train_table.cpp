#include <algorithm>
#include <chrono>
#include <utility>

#include "hotloop/table_training.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/model/caveats.hpp"
#include "tabular/model/final_weights.hpp"
#include "tabular/model/run_file.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/model/split.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using io::chosen;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct SettledTask {
  Task task;
  /// If it was inferred from numbers.
  std::string note{};
};

/// The split depends on the task, so that is inferred from all the rows that have a target.
SettledTask task_for(const Table& table, const TableSettings& settings, Encoder::Rows rows) {
  if (settings.task != Task::Auto) return {settings.task};
  const io::TableData& data = io::TableData::of(table);
  const io::ColumnData& target = data.columns[io::find_column(data.names(), settings.target, "--target")];
  io::require_sound(target);
  if (target.is_categorical() || rows.empty()) return {Task::Classify};
  io::EncoderData fitted;
  io::fit_target(data, target, rows, Task::Auto, fitted);
  return {fitted.target.task, fitted.notes.at(0)};
}

Encoder encoder_for(const Table& table, Encoder::Rows rows, const TableSettings& settings,
                    const SettledTask& settled) {
  EncoderOptions options = io::encoder_options_for(settings);
  Encoder encoder = Encoder::fit(table, rows, options);
  if (settled.task == Task::Classify || encoder.target().task == settled.task) return encoder;
  // Without those that are held out, the amounts are few enough to look like classes.
  options.task = settled.task;
  io::Json refitted = io::parse_json(Encoder::fit(table, rows, options).to_json());
  refitted["notes"][0] = settled.note;
  return Encoder::from_json(refitted.dump());
}

/// Settles the rows, the encoder, the settings and the network.
TableTraining plan(const Table& table, const TableSettings& given, const std::optional<io::SavedRun>& saved) {
  TableSettings settings = saved ? saved->settings_for(given, table) : given;
  if (settings.target.empty()) throw ValueError("--target must name the column to predict");
  const Column target = table.column(settings.target);
  io::choose_data_defaults(settings, table.rows(), std::ssize(table.columns()));
  const double fraction = chosen(settings.validation);
  const std::uint64_t seed = chosen(settings.seed);
  const std::vector<std::int64_t> order = io::rows_by_target(target, table.rows(), seed);
  const SettledTask settled = task_for(table, settings, order);
  const bool is_old = saved && saved->rows().split_as_version1;
  io::Split split = is_old ? io::split_rows_as_version1(table, settings.target, fraction, seed)
                           : io::split_rows(target, order, settled.task, fraction, seed);
  const Encoder encoder = saved ? saved->encoder() : encoder_for(table, split.training, settings, settled);
  if (encoder.target_rows(table, split.validation).usable.empty()) {
    if (chosen(settings.patience) > 0 && settings.validation == 0.0)
      throw ValueError("--patience needs validation rows; set --validation above 0");
    settings.patience = 0;
  }
  io::choose_training_defaults(settings, encoder, std::ssize(split.training));

  std::vector<std::string> notes = table.notes();
  notes.insert(notes.end(), encoder.notes().begin(), encoder.notes().end());
  if (target.missing() > 0) notes.push_back(text("Left out ", target.missing(), " rows without a target."));
  const bool regresses = encoder.target().task == Task::Regress;
  if (regresses && target.type() == ColumnType::Numeric) io::note_far_targets(target, order, notes);
  if (!split.validation.empty()) {
    if (!regresses) io::note_lone_classes(target, order, notes);
    io::note_repeated_rows(table, encoder, split, notes);
    if (is_old && regresses) {
      notes.emplace_back(
          "This run keeps the validation rows that an earlier version chose. They hold too few of the "
          "target's rare values, so their score may be too good.");
    }
  }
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
    save();
    interval = std::max(run.save_every, 10 * (result.setup_seconds + seconds_since(paused)));
  }
}

}  // namespace

TableTraining train_table(const Table& table, const TableSettings& settings, const TableRun& run) {
  if (!(run.save_every >= 0.0))
    throw ValueError(text("--save-every must be at least 0, but is ", run.save_every));
  io::RunFile file(run);
  TableTraining training = plan(table, settings, file.saved());
  if (!run.out.empty()) io::require_storable_run(training);
  const Encoder encoder = training.model.encoder();
  const Dataset data = encoder.encode(table, training.training_rows);
  const Dataset validation = encoder.encode(table, training.validation_rows);
  io::Unfinished unfinished{io::trainer_for(training.settings, run, training.model, data)};
  Trainer& trainer = unfinished.trainer;
  training.device = trainer.device();
  training.executor = trainer.executor();
  training.precision = trainer.precision();
  if (run.executor == Executor::Auto && run.device.is_cuda() && training.executor != Executor::Fused)
    training.notes.push_back(text("Not on the fused executor: ", trainer.executor_reason(), "."));

  const bool has_work = file.begin(training, unfinished, table, data, validation);
  if (run.on_start) run.on_start(training);
  if (!has_work) return training;
  fit_with_checkpoints(training, trainer, data, validation, run,
                       [&] { file.save_checkpoint(training, unfinished); });
  if (training.stopped) return training;
  io::choose_final_weights(training, unfinished, validation);
  file.save_model(training, unfinished);
  return training;
}

}  // namespace hl
