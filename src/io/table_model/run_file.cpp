#include "io/table_model/run_file.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "io/model/checkpoint.hpp"
#include "io/table_model/settings.hpp"
#include "io/table_model/table_file.hpp"
#include "layers/model_storage.hpp"
#include "tensor/text.hpp"
#include "train/snapshot.hpp"

namespace hl::io {
namespace {

constexpr const char* kRunSection = "run";

std::string earlier_best_prefix() { return text(kTrainingPrefix, "earlier."); }

TableSettings settings_in(const Json& entries) {
  TableSettings settings{entries.at("target").get<std::string>(),
                         entries.value("drop", std::vector<std::string>()),
                         parse_task(entries.at("task").get<std::string>())};
  each_setting([&]<class T>(const char* flag, std::optional<T> TableSettings::* member) {
    // A setting that is newer than the file takes its default.
    if (entries.contains(flag)) settings.*member = entries[flag].get<T>();
  });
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
  each_setting([&](const char* flag, auto member) {
    if (const auto& value = settings.*member) entries[flag] = *value;
  });
  return entries;
}

std::uint32_t fingerprint_of(const Dataset& training, const Dataset& validation) {
  uLong sum = 0;
  for (const Tensor& part : {training.inputs, training.targets, validation.inputs, validation.targets}) {
    if (part.numel() > 0)
      sum = crc32_z(sum, static_cast<const Bytef*>(part.raw_data()), part.numel() * size_of(part.dtype()));
  }
  return static_cast<std::uint32_t>(sum);
}

double validation_loss_at(std::span<const Epoch> epochs, std::int64_t number) {
  const auto epoch = std::ranges::find(epochs, number, &Epoch::number);
  return epoch == epochs.end() ? HUGE_VAL : epoch->validation.value_or(Metrics{.loss = HUGE_VAL}).loss;
}

void save_run(const TableTraining& training, std::uint32_t fingerprint, Unfinished* unfinished,
              const std::filesystem::path& path) {
  Archive archive;
  put_table_model(archive, training.model);
  // The latest are enough for a report, and keep the header far below its limit.
  constexpr std::size_t kEpochsKept = 100'000;
  const std::span<const Epoch> all = training.epochs;
  Json epochs = Json::array();
  for (const Epoch& epoch : all.last(std::min(all.size(), kEpochsKept))) epochs.push_back(json_of(epoch));
  Json run{{"settings", json_of(training.settings)},
           {"epochs", epochs},
           {"best_epoch", training.best_epoch},
           {"rows_crc32", fingerprint}};
  if (unfinished != nullptr) {
    put_training(archive, unfinished->trainer);
    if (const auto& kept = unfinished->kept) run["kept"] = {{"number", kept->number}, {"crc32", kept->crc32}};
    if (const auto& best = unfinished->earlier_best) {
      run["earlier_best"] = {{"epoch", best->epoch}, {"loss", json_of(best->loss)}};
      archive.put_flat(earlier_best_prefix(), training.model.network(), best->weights);
    }
  }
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
    for (const Json& entry : list_in(saved.at("epochs"))) epochs_.push_back(epoch_in(entry));
    best_epoch_ = count_in(saved.at("best_epoch"));
    fingerprint_ = count_in(saved.at("rows_crc32"));
    if (const auto kept = saved.find("kept"); kept != saved.end())
      kept_ = KeptCopy{count_in(kept->at("number")), count_in(kept->at("crc32"))};
    if (const auto best = saved.find("earlier_best"); best != saved.end())
      earlier_best_ = EarlierBest{count_in(best->at("epoch")), number_in(best->at("loss"))};
  });
}

Encoder SavedRun::encoder() const { return get_table_model(archive_).encoder(); }

TableSettings SavedRun::settings_for(const TableSettings& given, const Table& table) const {
  const Json saved = json_of(with_column_names(settings_, table));
  const Json wanted = json_of(with_column_names(given, table));
  for (const auto& [flag, value] : wanted.items()) {
    const Json before = saved.value(flag, Json::array());
    // A stair's length follows from the epochs.
    if (value == before || (flag == "epochs" && settings_.schedule != "step")) continue;
    throw ValueError(text(archive_.path().string(), ": cannot be resumed with --", flag, " ",
                          value.dump(-1, ' ', false, Json::error_handler_t::replace),
                          ": it was trained with ", before.dump()));
  }
  TableSettings settings = settings_;
  if (given.epochs) settings.epochs = given.epochs;
  return settings;
}

bool SavedRun::is_finished() const { return !is_checkpoint(archive_); }

bool SavedRun::restore(TableTraining& training, std::uint32_t fingerprint, Unfinished& unfinished) const {
  if (fingerprint != fingerprint_)
    throw file_error(archive_.path(),
                     "cannot be resumed: it was trained on other data, or with other reading flags");
  const std::int64_t done = epochs_.empty() ? 0 : epochs_.back().number;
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
    unfinished.kept = kept_;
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
  training.best_epoch = as_planned ? best_epoch_ : 0;
  training.notes.push_back(as_planned ? "That training has finished; to train further, raise --epochs."
                                      : text("Going on from the finished model, after ", done,
                                             " epochs, with a new optimizer and schedule."));
  return !as_planned;
}

}  // namespace hl::io
