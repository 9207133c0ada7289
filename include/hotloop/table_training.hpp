// From a table to a good model in one call. docs/command-line.md has the rules behind the defaults.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hotloop/table_model.hpp"

namespace hl {

/// What decides the model. Whatever is left unset follows from the table's size. Errors name each field by
/// its flag: `weight_decay` is --weight-decay.
struct TableSettings {
  // As in EncoderOptions.
  std::string target{};
  std::vector<std::string> drop{};
  Task task = Task::Auto;
  std::optional<int> numeric_bins{};
  std::optional<int> max_categories{};

  /// The widths of the hidden layers. An empty list gives a linear model.
  std::optional<std::vector<std::int64_t>> hidden{};
  /// A built-in one's name in lower case, such as "relu" or "leakyrelu".
  std::optional<std::string> activation{};
  /// Before each activation: "none", "layer", "rms" or "batch".
  std::optional<std::string> norm{};
  /// After each activation.
  std::optional<double> dropout{};
  /// Makes a Residual of each hidden layer that is as wide as the one before.
  std::optional<bool> residual{};

  /// "cross-entropy" to classify; "mse", "l1" or "huber" to regress.
  std::optional<std::string> loss{};
  std::optional<double> label_smoothing{};
  /// Weighs each class by the inverse of its frequency.
  std::optional<bool> balance{};
  /// "adamw", "adam", "sgd" or "rmsprop".
  std::optional<std::string> optimizer{};
  std::optional<double> lr{};
  /// Adam's beta1.
  std::optional<double> momentum{};
  std::optional<double> weight_decay{};
  /// "cosine", "constant", "one-cycle" or "step".
  std::optional<std::string> schedule{};

  // As in TrainerOptions and FitOptions.
  std::optional<std::int64_t> warmup{};
  std::optional<double> clip_norm{};
  std::optional<double> average_decay{};
  std::optional<std::int64_t> batch{};
  std::optional<std::int64_t> epochs{};
  std::optional<std::int64_t> patience{};
  std::optional<std::uint64_t> seed{};
  /// The fraction of the rows that is held out, from 0 to below 1.
  std::optional<double> validation{};

  /// "quantile", "tree" or "mixed". It and the next two are as in EncoderOptions.
  std::optional<std::string> binning{};
  std::optional<double> ramp_scale{};
  std::optional<bool> category_means{};
  /// Multiplies all features.
  std::optional<double> input_scale{};
  /// Adam's, or RMSprop's alpha.
  std::optional<double> beta2{};

  // As in EncoderOptions.
  std::vector<std::string> more_targets{};
  std::string weight{};
  /// What the model is to be good at. It chooses the loss or the rule that turns probabilities into a class.
  std::optional<Metric> metric{};
  // At most one of the next three says which rows are held out. Without any, they are drawn at random.
  /// A column whose equal cells, such as one customer's, are held out together. It is no input.
  std::string group{};
  /// A column of dates or numbers, of which the latest are held out.
  std::string time{};
  /// Gives the rows to validate on, so that the whole table is trained on. Read them with the encoder.
  std::function<Table(const Encoder&)> validation_table{};
};

/// Calls `visit(name, member)` for each of the optional settings, with its name in files and searches.
template <class Visit>
void for_each_setting(Visit visit) {
  using S = TableSettings;
  visit("numeric-bins", &S::numeric_bins);
  visit("max-categories", &S::max_categories);
  visit("hidden", &S::hidden);
  visit("activation", &S::activation);
  visit("norm", &S::norm);
  visit("dropout", &S::dropout);
  visit("residual", &S::residual);
  visit("loss", &S::loss);
  visit("label-smoothing", &S::label_smoothing);
  visit("balance", &S::balance);
  visit("optimizer", &S::optimizer);
  visit("lr", &S::lr);
  visit("momentum", &S::momentum);
  visit("weight-decay", &S::weight_decay);
  visit("schedule", &S::schedule);
  visit("warmup", &S::warmup);
  visit("clip-norm", &S::clip_norm);
  visit("average-decay", &S::average_decay);
  visit("batch", &S::batch);
  visit("epochs", &S::epochs);
  visit("patience", &S::patience);
  visit("seed", &S::seed);
  visit("validation", &S::validation);
  visit("binning", &S::binning);
  visit("ramp-scale", &S::ramp_scale);
  visit("category-means", &S::category_means);
  visit("input-scale", &S::input_scale);
  visit("beta2", &S::beta2);
}

/// An object with the settings that are set, under those names.
[[nodiscard]] std::string to_json(const TableSettings& settings);

/// Each in ascending order. A row without a target is in neither.
struct TableSplit {
  std::vector<std::int64_t> training;
  std::vector<std::int64_t> validation;
};

/// Deals the rows into folds for cross-validation, by `seed`: with whole groups under `group`, and otherwise
/// with the same share of every class or range of amounts. Under `time` it cuts them into `count` + 1
/// periods, and each fold trains on those before its own, so the first period is never held out. Throws
/// ValueError if there are too few rows, groups or times, and DataError if a row lacks its group or time.
[[nodiscard]] std::vector<TableSplit> deal_folds(const Table& table, const TableSettings& settings,
                                                 std::int64_t count);

/// The model with calibrated probabilities, or with the residuals that its intervals need. `held_out` has
/// uncalibrated answers on rows that were not trained on, such as out-of-fold ones. Of the settings,
/// `balance` and `metric` count. The predicted classes change only for a metric that counts them.
[[nodiscard]] TableModel calibrated(const TableModel& model, const Answers& held_out,
                                    const TableSettings& settings = {});

struct TableTraining {
  TableModel model;
  /// With nothing left unset that has a default.
  TableSettings settings{};
  /// What was skipped, inferred or resumed, in sentences for the user.
  std::vector<std::string> notes{};
  std::vector<std::int64_t> training_rows{};
  /// Rows of `validation_table`, if there is one.
  std::vector<std::int64_t> validation_rows{};
  /// Those before a resume included.
  std::vector<Epoch> epochs{};
  /// The number of the epoch whose weights early stopping restored; 0 if the model has the last.
  std::int64_t best_epoch = 0;
  bool stopped = false;
  /// Spent in steps, in this call.
  double seconds = 0.0;
  // What was in use.
  Device device = Device::cpu();
  Executor executor = Executor::Eager;
  Precision precision = Precision::FP32;
  /// What TableSettings::validation_table gave.
  std::optional<Table> validation_table{};
};

/// Where training runs, and how it is kept and watched.
struct TableRun {
  Device device = Device::automatic();
  Executor executor = Executor::Auto;
  Precision precision = Precision::Auto;
  /// If not empty, this gets the model at the end, and before that a checkpoint at a stop and at intervals.
  std::filesystem::path out{};
  /// Seconds between checkpoints. They are spaced further if they would take over a tenth of the time.
  double save_every = 10.0;
  /// Goes on from `out`, if that exists, with its settings. The table must be the same, and so must each
  /// setting that is set, apart from `epochs`.
  bool resume = false;
  // As in FitOptions.
  std::int64_t data_budget = 0;
  const std::atomic<bool>* stop = nullptr;
  /// Called once all is settled, before the first step.
  std::function<void(const TableTraining&)> on_start{};
  std::function<void(const Epoch&)> on_epoch{};
  /// Called about every 10 ms of training.
  std::function<void()> on_progress{};
};

/// Throws DataError before training if `run.out` cannot be written or another run is writing it, and
/// ValueError if the model would pass a limit of that file.
[[nodiscard]] TableTraining train_table(const Table& table, const TableSettings& settings,
                                        const TableRun& run = {});

/// One self-contained HTML page on a training and the table that it was given. The model is judged on `test`,
/// or else on the validation rows.
void write_report(const TableTraining& training, const Table& table, const std::filesystem::path& path,
                  const std::optional<Table>& test = {});

}  // namespace hl
