#include "tabular/model/saved_run.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "formats/model/checkpoint.hpp"
#include "layers/model_storage.hpp"
#include "tabular/encode/version1.hpp"
#include "tabular/model/file_limits.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/model/table_file.hpp"
#include "tensor/text.hpp"
#include "train/snapshot.hpp"

namespace hl::io {
namespace {

constexpr const char* kRunSection = "run";
/// The latest are enough for a report, and keep the header far below its limit.
constexpr std::int64_t kEpochsKept = 100'000;

constexpr std::array kColumnSettings{std::pair("weight", &TableSettings::weight),
                                     std::pair("group", &TableSettings::group),
                                     std::pair("time", &TableSettings::time)};

std::string earlier_best_prefix() { return text(kTrainingPrefix, "earlier."); }

TableSettings settings_in(const Json& entries) {
  TableSettings settings{entries.at("target").get<std::string>(),
                         entries.value("drop", std::vector<std::string>()),
                         parse_task(entries.at("task").get<std::string>())};
  for_each_setting([&]<class T>(const char* flag, std::optional<T> TableSettings::* member) {
    // A setting that is newer than the file takes its default.
    if (entries.contains(flag)) settings.*member = entries[flag].get<T>();
  });
  settings.more_targets = entries.value("more-targets", std::vector<std::string>());
  for (const auto& [flag, member] : kColumnSettings) settings.*member = entries.value(flag, "");
  if (entries.contains("metric")) settings.metric = parse_metric(entries["metric"].get<std::string>());
  return settings;
}

/// Spells the columns in one way, so that settings can be compared.
TableSettings with_column_names(TableSettings settings, const Table& table) {
  const auto name_of = [&](const std::string& column) {
    try {
      return table.column(column).name();
    } catch (const ValueError&) {
      return column;  // A dropped column need not be there any more.
    }
  };
  if (!settings.target.empty()) settings.target = name_of(settings.target);
  for (std::string& target : settings.more_targets) target = name_of(target);
  for (const auto& [flag, member] : kColumnSettings) {
    if (!(settings.*member).empty()) settings.*member = name_of(settings.*member);
  }
  std::set<std::string> dropped;
  for (const std::string& column : settings.drop) dropped.insert(name_of(column));
  settings.drop.assign(dropped.begin(), dropped.end());
  return settings;
}

}  // namespace

Json json_of(const TableSettings& settings) {
  Json entries = Json::object();
  if (!settings.target.empty()) entries["target"] = settings.target;
  if (!settings.drop.empty()) entries["drop"] = settings.drop;
  if (settings.task != Task::Auto) entries["task"] = to_string(settings.task);
  for_each_setting([&](const char* flag, auto member) {
    if (const auto& value = settings.*member) entries[flag] = *value;
  });
  if (!settings.more_targets.empty()) entries["more-targets"] = settings.more_targets;
  for (const auto& [flag, member] : kColumnSettings) {
    if (!(settings.*member).empty()) entries[flag] = settings.*member;
  }
  if (settings.metric) entries["metric"] = to_string(*settings.metric);
  if (settings.validation_table) entries["validation-file"] = true;
  return entries;
}

std::uint32_t fingerprint_of(const Dataset& training, const Dataset& validation) {
  std::uint32_t sum = 0;
  for (const Tensor& part : {training.inputs, training.targets, validation.inputs, validation.targets,
                             training.weights, validation.weights}) {
    if (!part.defined()) continue;
    sum = crc32_of(
        std::string_view(static_cast<const char*>(part.raw_data()), part.numel() * size_of(part.dtype())),
        sum);
  }
  return sum;
}

double validation_loss_at(std::span<const Epoch> epochs, std::int64_t number) {
  const auto epoch = std::ranges::find(epochs, number, &Epoch::number);
  return epoch == epochs.end() ? HUGE_VAL : epoch->validation.value_or(Metrics{.loss = HUGE_VAL}).loss;
}

void require_storable_run(const TableTraining& training) {
  constexpr std::int64_t kBytesForAnEpoch = 160;
  const std::int64_t epochs = std::min(chosen(training.settings.epochs), kEpochsKept);
  // A checkpoint adds two slots of the optimizer, the average, the best and an earlier best.
  require_storable(
      training.model.network(),
      {.copies = 6, .header_bytes = header_bytes_of(training.model.encoder()) + epochs * kBytesForAnEpoch});
}

void save_run(const TableTraining& training, RunRows rows, Unfinished* unfinished,
              const std::filesystem::path& path) {
  Archive archive;
  put_table_model(archive, training.model);
  const std::span<const Epoch> all = training.epochs;
  Json epochs = Json::array();
  for (const Epoch& epoch : all.last(std::min(std::ssize(all), kEpochsKept)))
    epochs.push_back(json_of(epoch));
  Json run{{"settings", json_of(training.settings)},
           {"epochs", epochs},
           {"best_epoch", training.best_epoch},
           {"rows_crc32", rows.fingerprint},
           {"split", rows.split_as_version1 ? 1 : 2}};
  if (unfinished != nullptr) {
    put_training(archive, unfinished->trainer);
    for (const KeptCopy& kept : unfinished->kept)
      run["copies"].push_back({{"number", kept.number}, {"crc32", kept.crc32}});
    if (const auto& best = unfinished->earlier_best) {
      run["earlier_best"] = {{"epoch", best->epoch}, {"loss", json_of(best->loss)}};
      archive.put_flat(earlier_best_prefix(), training.model.network(), best->weights);
    }
  }
  // An earlier release would resume the run without these.
  for (const char* flag : {"group", "time", "metric", "validation-file", "input-scale"}) {
    if (run["settings"].contains(flag)) archive.require_version(2);
  }
  if (unfinished != nullptr && training.settings.beta2) archive.require_version(2);
  archive.put(kRunSection, run);
  archive.save(path);
}

SavedRun::SavedRun(const std::filesystem::path& path) : archive_(path) {
  if (archive_.has(kSweepSection))
    throw file_error(path, "cannot be resumed by train: a sweep made it; use sweep --resume");
  if (!archive_.has(kRunSection))
    throw file_error(path, "cannot be resumed: it holds no training on a table");
  const Json saved = archive_.get(kRunSection);
  blaming(path, [&] {
    settings_ = settings_in(saved.at("settings"));
    had_validation_table_ = saved["settings"].contains("validation-file");
    for (const Json& entry : list_in(saved.at("epochs"))) epochs_.push_back(epoch_in(entry));
    best_epoch_ = count_in(saved.at("best_epoch"));
    rows_ = {static_cast<std::uint32_t>(count_in(saved.at("rows_crc32"))),
             saved.value("split", Json(1)) == 1};
    Json copies = saved.value("copies", Json::array());
    if (saved.contains("kept")) copies.push_back(saved["kept"]);  // Version 1 had at most one.
    for (const Json& kept : list_in(copies))
      kept_.push_back({count_in(kept.at("number")), count_in(kept.at("crc32"))});
    if (const auto best = saved.find("earlier_best"); best != saved.end())
      earlier_best_ = EarlierBest{count_in(best->at("epoch")), number_in(best->at("loss"))};
  });
}

std::optional<SavedRun> SavedRun::checkpoint_at(const std::filesystem::path& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return std::nullopt;
  try {
    SavedRun saved(path);
    if (saved.is_finished()) return std::nullopt;
    return saved;
  } catch (const DataError&) {
    return std::nullopt;
  }
}

Encoder SavedRun::encoder() const { return get_table_model(archive_).encoder(); }

TableSettings SavedRun::settings_for(const TableSettings& given, const Table& table) const {
  if (had_validation_table_ != static_cast<bool>(given.validation_table)) {
    throw ValueError(text(archive_.path().string(), ": was trained ",
                          had_validation_table_ ? "with" : "without",
                          " --validation-file, and must be resumed likewise"));
  }
  TableSettings settings = settings_;
  settings.validation_table = given.validation_table;
  const Json saved = json_of(with_column_names(settings, table));
  const Json wanted = json_of(with_column_names(given, table));
  for (const auto& [flag, value] : wanted.items()) {
    const Json before = saved.value(flag, Json::array());
    // A stair's length follows from the epochs.
    if (value == before || (flag == "epochs" && settings_.schedule != "step")) continue;
    throw ValueError(text(archive_.path().string(), ": cannot be resumed with --", flag, " ", line_of(value),
                          ": it was trained with ", before.dump()));
  }
  if (given.epochs) settings.epochs = given.epochs;
  return settings;
}

bool SavedRun::is_finished() const { return !is_checkpoint(archive_); }

bool SavedRun::is_run_of(const TableSettings& settings, RunRows rows) const {
  TableSettings saved = settings_;
  if (had_validation_table_) saved.validation_table = settings.validation_table;
  return rows == rows_ && json_of(settings) == json_of(saved);
}

std::vector<KeptCopy> SavedRun::kept_copies() const {
  std::vector<KeptCopy> copies = kept_;
  std::erase_if(copies, [&](const KeptCopy& copy) { return !copy.is_beside(archive_.path()); });
  return copies;
}

void SavedRun::require_same_rows(TableTraining& training, const Table& table, RunRows rows) const {
  if (rows == rows_) return;
  if (rows_.split_as_version1) {
    const Table narrowed = narrowed_as_version1(table);
    const Encoder& encoder = training.model.encoder();
    if (rows_.fingerprint == fingerprint_of(encoder.encode(narrowed, training.training_rows),
                                            encoder.encode(narrowed, training.validation_rows))) {
      training.notes.emplace_back(
          "An earlier version began this run, and rounded some numbers by where their rows stood. They are "
          "exact from now on; if the file is sorted, the validation losses until now may be too good.");
      return;
    }
  }
  throw file_error(archive_.path(),
                   "cannot be resumed: it was trained on other data, or with other reading flags");
}

bool SavedRun::restore(TableTraining& training, Unfinished& unfinished) const {
  const std::int64_t done = epochs_done();
  const std::int64_t wanted = chosen(training.settings.epochs);
  const bool as_planned = wanted == settings_.epochs;
  if (!as_planned && wanted <= done) {
    throw ValueError(text(archive_.path().string(), ": cannot be resumed with --epochs ", wanted, ": it has ",
                          done, " behind it"));
  }

  training.epochs = epochs_;
  const Sequential& network = training.model.network();
  // Other --epochs start early stopping anew.
  const auto remember = [&](std::int64_t epoch, const Tensor& weights) {
    const double loss = validation_loss_at(epochs_, epoch);
    if (as_planned || chosen(settings_.patience) == 0) return;
    if (loss < (unfinished.earlier_best ? unfinished.earlier_best->loss : HUGE_VAL))
      unfinished.earlier_best = EarlierBest{epoch, loss, weights.clone()};
  };
  if (!is_finished()) {
    Trainer& trainer = unfinished.trainer;
    get_training(archive_, trainer);
    unfinished.kept = kept_copies();
    unfinished.earlier_best = earlier_best_;
    if (unfinished.earlier_best)
      unfinished.earlier_best->weights = archive_.get_flat(earlier_best_prefix(), network);
    const FitProgress progress = Snapshot::of(trainer, "train_table").progress;
    if (progress.best) remember(done - trainer.epochs() + progress.best->number, progress.best_weights);
    training.notes.push_back(text("Resuming after ", done, " epochs (", trainer.steps(), " steps)",
                                  as_planned ? "." : "; the schedule starts anew over the epochs left."));
    return true;
  }
  const Tensor weights = archive_.get_parameters(network);
  ModelStorage::of(network).values.copy_from(weights);
  remember(best_epoch_ > 0 ? best_epoch_ : done, weights);
  if (as_planned) training.model = training.model.with(get_table_model(archive_).calibration());
  training.best_epoch = as_planned ? best_epoch_ : 0;
  training.notes.push_back(as_planned ? "That training has finished; to train further, raise --epochs."
                                      : text("Going on from the finished model, after ", done,
                                             " epochs, with a new optimizer and schedule."));
  return !as_planned;
}

}  // namespace hl::io

std::string hl::to_json(const TableSettings& settings) { return io::line_of(io::json_of(settings)); }
