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
}

/// An object with the settings that are set, under those names.
[[nodiscard]] std::string to_json(const TableSettings& settings);

struct TableTraining {
  TableModel model;
  /// With nothing left unset.
  TableSettings settings{};
  /// What was skipped, inferred or resumed, in sentences for the user.
  std::vector<std::string> notes{};
  std::vector<std::int64_t> training_rows{};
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
