// Searches settings by cross-validation, and keeps the best model or an ensemble. docs/sweeps.md is the
// manual.
#pragma once

#include <atomic>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hotloop/table_training.hpp"

namespace hl {

/// Errors name each field by its flag: `folds` is --folds.
struct SweepSettings {
  /// Grids such as "dropout=0,0.1" or "hidden=64,256-256", and ranges such as "lr=1e-4..1e-2". If there are
  /// none, the default space is searched, less what TableSettings fixes.
  std::vector<std::string> search{};
  /// If unset, every combination of the grids in `search`, or 100 if a range of lr, weight-decay or dropout
  /// makes them endless.
  std::optional<std::int64_t> trials{};
  std::int64_t folds = 5;
  /// How many of the best trials are trained anew on all rows, to make the model.
  std::int64_t ensemble = 1;
};

/// What is unset follows from the table's size, and from whether the device is a GPU.
struct AutoSettings {
  /// The most trials. Longer ones run only while training longer pays.
  std::optional<std::int64_t> trials{};
  std::int64_t folds = 5;
  /// The most networks in the model.
  std::optional<std::int64_t> ensemble{};
  /// In seconds. If it cuts the work short, the model depends on the machine's speed.
  std::optional<double> time_limit{};
};

struct Trial {
  std::int64_t number = 0;  ///< Counted from 1, in the order of drawing.
  /// With nothing left unset.
  TableSettings settings{};
  /// One for each of Sweep::searched, spelled as in a grid.
  std::vector<std::string> values{};
  /// Sweep::measure on each held-out fold; NaN where training diverged, and empty until the trial has ended.
  std::vector<double> scores{};
  // Over the folds. They are NaN if any diverged, and until the trial has ended.
  double score = NAN;
  double deviation = NAN;
  double loss = NAN;
};

struct Sweep {
  /// A Metric's name, or "loss".
  std::string measure{};
  /// The names of the settings that vary.
  std::vector<std::string> searched{};
  /// The leaderboard, best first.
  std::vector<Trial> trials{};
  /// How many of them were taken from an earlier run.
  std::int64_t resumed = 0;
  /// What was skipped, inferred or resumed, in sentences for the user.
  std::vector<std::string> notes{};
  bool stopped = false;
  /// For each member of the model, the number of its trial.
  std::vector<std::int64_t> chosen{};
  /// The model, with the settings and epochs of its first member. Absent after a stop, and on ranks above 0.
  std::optional<TableTraining> training{};
  /// The `measure` to expect on new rows, which the best trial's own score overstates. Each fold counts with
  /// the trial, or for `auto_table` the ensemble, that the other folds would choose. NaN after a stop.
  double validation = NAN;
  /// From `auto_table`, every metric in that way.
  std::optional<Score> score{};
  /// Out-of-fold answers of the chosen trials, calibrated as the model is. Of many rows, they are a sample.
  Answers held_out{};

  /// With SweepRun::explain, the chosen trials as trained on one fold, and the rows which that holds out.
  std::optional<TableTraining> fold_training{};
  /// How many rows the folds hold out together.
  std::int64_t validation_rows = 0;

  [[nodiscard]] bool higher_is_better() const {
    return measure != "loss" && hl::higher_is_better(parse_metric(measure));
  }
};

/// Where a sweep runs, and how it is kept and watched.
struct SweepRun {
  Device device = Device::automatic();
  Executor executor = Executor::Auto;
  Precision precision = Precision::Auto;
  /// If not empty, this gets the model. Until then, each trial that ends is noted in the file of that name
  /// plus ".trials", from which the same sweep goes on after a stop or a kill.
  std::filesystem::path out{};
  /// Also takes the trials that a finished sweep left in `out`, and refuses if those found are another
  /// sweep's.
  bool resume = false;
  // As in PopulationFitOptions.
  std::int64_t memory_budget = 0;
  const std::atomic<bool>* stop = nullptr;
  /// Called once all is checked, before any training, with an encoder that can read further files.
  std::function<void(const Sweep&, const Encoder&)> on_start{};
  // These tell of this rank's share alone. `done` goes from 0 to 1.
  std::function<void(const Trial&)> on_trial{};
  std::function<void(double done)> on_progress{};

  /// Processes that make the same call share the trials, if each has its own rank, counted from 0, and
  /// `all_gather`. As in MPI, that waits until all have called it, and returns their messages by rank.
  int rank = 0;
  std::function<std::vector<std::string>(const std::string& message)> all_gather{};

  /// Also trains Sweep::fold_training, on which the importance of columns can be measured without test rows.
  bool explain = false;
};

/// `fixed` holds for every trial. Throws ValueError before any training for a search that makes no sense, and
/// NonFiniteLoss if every trial diverges. Throws DataError at once if another run is writing `run.out`.
[[nodiscard]] Sweep sweep_table(const Table& table, const TableSettings& fixed, const SweepSettings& settings,
                                const SweepRun& run = {});

/// A sweep that chooses its own search, and weighs an ensemble by the trials' out-of-fold predictions. It
/// throws likewise.
[[nodiscard]] Sweep auto_table(const Table& table, const TableSettings& fixed,
                               const AutoSettings& settings = {}, const SweepRun& run = {});

/// The report on the sweep's model, with the leaderboard and a plot of the score against each searched
/// setting.
void write_report(const Sweep& sweep, const Table& table, const std::filesystem::path& path,
                  const std::optional<Table>& test = {});

}  // namespace hl
