#include <algorithm>
#include <chrono>
#include <utility>

#include "formats/file.hpp"
#include "hotloop/table_training.hpp"
#include "tabular/encode/cells.hpp"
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
  if (!settings.more_targets.empty()) return {Task::Regress};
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

io::Split split_for(const Table& table, const TableSettings& settings, Encoder::Rows order, Task task) {
  if (!settings.group.empty() || !settings.time.empty()) return io::split_by_column(table, settings, order);
  return io::split_rows(table.column(settings.target), order, task, chosen(settings.validation),
                        chosen(settings.seed));
}

/// The rows of the table that have a target, of which there must be some.
std::vector<std::int64_t> rows_to_validate_on(const Table& table, const Encoder& encoder) {
  const TargetRows sorted = encoder.target_rows(table);
  if (sorted.usable.empty())
    throw io::file_error(io::TableData::of(table).path, "has no row with a target that training knows");
  std::vector<std::int64_t> rows;
  std::ranges::merge(sorted.usable, sorted.unseen, std::back_inserter(rows));
  return rows;
}

/// Settles the rows, the encoder, the settings and the network.
TableTraining plan(const Table& table, const TableSettings& given, const std::optional<io::SavedRun>& saved) {
  TableSettings settings = saved ? saved->settings_for(given, table) : given;
  if (settings.target.empty()) throw ValueError("--target must name the column to predict");
  const Column target = table.column(settings.target);
  io::require_one_split(table, settings);
  if (settings.validation_table) settings.validation = 0.0;
  // A split that is asked for is made however few the rows are. Groups are fewer than rows, and need more.
  if (!settings.validation && !(settings.group.empty() && settings.time.empty()))
    settings.validation =
        std::min(settings.group.empty() ? 0.1 : 0.2, 20000.0 / static_cast<double>(table.rows()));
  if (!saved) io::choose_lone_defaults(settings, table);
  io::choose_data_defaults(settings, table.rows(), std::ssize(table.columns()));
  const double fraction = chosen(settings.validation);
  const std::uint64_t seed = chosen(settings.seed);
  const std::vector<std::int64_t> order = io::rows_by_target(table, settings);
  const SettledTask settled = task_for(table, settings, order);
  const bool is_old = saved && saved->rows().split_as_version1;
  io::Split split = is_old ? io::split_rows_as_version1(table, settings.target, fraction, seed)
                           : split_for(table, settings, order, settled.task);
  const Encoder encoder = saved ? saved->encoder() : encoder_for(table, split.training, settings, settled);
  if (settings.metric) require_metric_for(encoder.target().task, *settings.metric);
  if (settings.metric == Metric::Mae && !settings.loss) settings.loss = "l1";
  std::optional<Table> other;
  if (settings.validation_table) {
    other = settings.validation_table(encoder);
    split.validation = rows_to_validate_on(*other, encoder);
  }
  const bool validates = !encoder.target_rows(other.value_or(table), split.validation).usable.empty();
  if (!validates) {
    if (chosen(settings.patience) > 0 && settings.validation == 0.0)
      throw ValueError("--patience needs validation rows; set --validation above 0");
    settings.patience = 0;
  }
  if (!saved && validates) io::choose_smoothing(settings, encoder, std::ssize(split.validation));
  // The defaults ask only whether the fraction is above 0.
  if (other) settings.validation = 0.5;
  io::choose_training_defaults(settings, encoder, std::ssize(split.training));
  settings.validation = fraction;

  std::vector<std::string> notes = table.notes();
  notes.insert(notes.end(), encoder.notes().begin(), encoder.notes().end());
  if (std::ssize(order) < table.rows())
    notes.push_back(text("Left out ", table.rows() - std::ssize(order), " rows without a target."));
  const bool regresses = encoder.target().task == Task::Regress;
  if (regresses && target.type() == ColumnType::Numeric) io::note_far_targets(target, order, notes);
  io::note_split(table, settings, split, notes);
  if (!regresses && !validates) io::note_no_calibration(settings, notes);
  if (other && !encoder.weight().empty() && !encoder.encode_weights(*other, {}).defined())
    notes.push_back(
        text("The validation file lacks ", io::quote(encoder.weight()), ", so its rows count alike."));
  if (!split.validation.empty()) {
    if (!regresses && !other && settings.group.empty() && settings.time.empty())
      io::note_lone_classes(target, order, notes);
    io::note_repeated_rows(table, other.value_or(table), encoder, split, notes);
    if (is_old && regresses) {
      notes.emplace_back(
          "This run keeps the validation rows that an earlier version chose. They hold too few of the "
          "target's rare values, so their score may be too good.");
    }
  }
  return {.model = {encoder, io::network_for(settings, encoder)},
          .settings = settings,
          .notes = notes,
          .training_rows = std::move(split.training),
          .validation_rows = std::move(split.validation),
          .validation_table = other};
}

/// The training rows and the validation rows. Features that would take much memory are made batch by batch,
/// and so are the means of categories, which must leave out the row at hand.
std::pair<Dataset, Dataset> rows_for(const TableTraining& training, const Table& table) {
  constexpr std::int64_t kMostStoredFeatures = std::int64_t{1} << 25U;
  const Encoder& encoder = training.model.encoder();
  const Table held_out = training.validation_table.value_or(table);
  const std::int64_t width = std::ssize(encoder.features());
  // Only a run of version 0.1 lacks a ramp scale, and its checksum is that of the features.
  const bool is_large = training.settings.ramp_scale && table.rows() * width > kMostStoredFeatures &&
                        width > 2 * std::ssize(encoder.columns());
  std::pair<Dataset, Dataset> rows;
  auto& [data, validation] = rows;
  if (is_large || std::ranges::count(encoder.features(), Feature::Kind::Mean, &Feature::kind) > 0) {
    const io::CellCoder cells(encoder, table);
    data = cells.encode(table, training.training_rows);
    validation = cells.encode(held_out, encoder.target_rows(held_out, training.validation_rows).usable);
    data.expansion = validation.expansion =
        cells.features_of(encoder, training.training_rows).expansion(width);
  } else {
    data = encoder.encode(table, training.training_rows);
    validation = encoder.encode(held_out, training.validation_rows);
  }
  data.input_scale = validation.input_scale = static_cast<float>(training.settings.input_scale.value_or(1.0));
  return rows;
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
  const Table held_out = training.validation_table.value_or(table);
  const auto [data, validation] = rows_for(training, table);
  io::require_some_weight(data.weights, encoder, "training row");
  io::require_some_weight(validation.weights, encoder, "validation row");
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
  if (validation.rows() > 0) {
    const PredictOptions where{.device = training.device, .on_progress = run.on_progress};
    training.model = calibrated(
        training.model, training.model.answers(held_out, training.validation_rows, where), training.settings);
  }
  file.save_model(training, unfinished);
  return training;
}

}  // namespace hl
