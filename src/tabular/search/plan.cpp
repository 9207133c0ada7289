#include "tabular/search/plan.hpp"

#include <algorithm>
#include <set>

#include "formats/model/limits.hpp"
#include "hotloop/layers.hpp"
#include "tabular/encode/version1.hpp"
#include "tabular/model/caveats.hpp"
#include "tabular/model/file_limits.hpp"
#include "tabular/model/saved_run.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/search/populations.hpp"
#include "tensor/text.hpp"
#include "train/settings.hpp"

namespace hl::io {
namespace {

constexpr std::int64_t kUsualTrials = 100;

std::string measure_for(const TableSettings& fixed, Task task) {
  if (task == Task::Classify) return chosen(fixed.balance) ? "loss" : "accuracy";
  if (fixed.loss == "l1") return "mae";
  return fixed.loss.value_or("mse") == "mse" ? "rmse" : "loss";
}

std::int64_t count_trials(const Space& space, const SweepSettings& settings,
                          std::vector<std::string>& notes) {
  const std::optional<std::int64_t> size = space.size();
  std::int64_t trials = settings.trials.value_or(size.value_or(kUsualTrials));
  if (trials < 1) throw ValueError(text("--trials must be at least 1, but is ", trials));
  if (size && *size < trials) {
    trials = *size;
    notes.push_back(text("The grid has only ", trials, " combinations, and each is tried once."));
  }
  if (trials > kMaxModels / settings.folds) {
    throw ValueError(text(trials, " trials of ", settings.folds, " folds are more than the limit of ",
                          kMaxModels, " models; ask for fewer with --trials"));
  }
  if (settings.ensemble < 1 || settings.ensemble > std::min(trials, kMaxMembers)) {
    throw ValueError(text("--ensemble must be from 1 to ", std::min(trials, kMaxMembers),
                          trials < kMaxMembers ? ", the number of trials," : ",", " but is ",
                          settings.ensemble));
  }
  return trials;
}

/// Knows every category that any trial does.
std::optional<EncoderOptions> widest_encoding(const TableSettings& fixed, const Space& space) {
  const auto axis = std::ranges::find(space.axes(), "max-categories", &Axis::name);
  if (axis == space.axes().end()) return std::nullopt;
  EncoderOptions options = encoder_options_for(fixed);
  options.max_categories = 1;
  for (const std::string& value : axis->values())
    options.max_categories =
        std::max(options.max_categories, static_cast<int>(number_spelled(value).value_or(1)));
  return options;
}

void note_caveats(const Table& table, const Encoder& encoder, const Folds& folds, std::uint64_t seed,
                  std::vector<std::string>& notes) {
  const Column target = table.column(encoder.target().name);
  if (encoder.target().task == Task::Regress)
    note_far_targets(target, rows_by_target(target, table.rows(), seed), notes);
  Split first;  // One fold stands for all.
  for (std::size_t i = 0; i < folds.rows.size(); ++i)
    (folds.fold_of[i] == 0 ? first.validation : first.training).push_back(folds.rows[i]);
  note_repeated_rows(table, encoder, first, notes);
}

/// Any trial may turn out to be the one that fills the ensemble.
void require_storable_trials(const Sweep& sweep, const SweepSettings& settings, const Encoder& encoder) {
  constexpr std::int64_t kBytesForATrial = 200;
  constexpr std::int64_t kBytesForAFold = 50;
  constexpr std::int64_t kBytesForAChoice = 600;
  const FileExtras extras{
      .members = settings.ensemble,
      .header_bytes = header_bytes_of(encoder) + settings.ensemble * kBytesForAChoice +
                      std::ssize(sweep.trials) * (kBytesForATrial + settings.folds * kBytesForAFold)};
  std::set<PopulationKey> checked;
  for (const Trial& trial : sweep.trials) {
    if (checked.insert(population_of(trial.settings)).second)
      require_storable(network_for(trial.settings, encoder), extras);
  }
}

}  // namespace

std::uint32_t fingerprint_of(const Table& table, const Encoder& encoder) {
  // The features are standardized, and so would hide a change of units.
  return crc32_of(json_as_version1(encoder),
                  fingerprint_of(encoder.encode(table), encoder.encode(table, {})));
}

SweepPlan plan_sweep(const Table& table, TableSettings fixed, const SweepSettings& settings,
                     const SweepRun& run) {
  EncoderOptions encoding = encoder_options_for(fixed);
  Encoder encoder = Encoder::fit(table, encoding);
  fixed.target = encoder.target().name;
  fixed.task = encoder.target().task;
  const Folds folds = make_folds(table, encoder, settings.folds, chosen(fixed.seed));
  const Space space(fixed, settings.search, table, encoder, folds.training_rows());
  if (const std::optional<EncoderOptions> widest = widest_encoding(fixed, space)) {
    encoding = *widest;
    encoder = Encoder::fit(table, encoding);
  }

  Sweep sweep{.measure = measure_for(fixed, encoder.target().task), .notes = table.notes()};
  sweep.notes.insert(sweep.notes.end(), encoder.notes().begin(), encoder.notes().end());
  note_caveats(table, encoder, folds, chosen(fixed.seed), sweep.notes);
  const std::int64_t trials = count_trials(space, settings, sweep.notes);
  for (std::int64_t number = 1; number <= trials; ++number) sweep.trials.push_back(space.trial(number));
  if (!run.out.empty()) require_storable_trials(sweep, settings, encoder);

  Json description = json_of(fixed);
  std::string searching = "Searching";
  for (const Axis& axis : space.axes()) {
    sweep.searched.push_back(axis.name());
    description["search"].push_back(axis.words());
    searching += " " + axis.words();
  }
  sweep.notes.push_back(searching + ".");
  description["seed"] = chosen(fixed.seed);
  description["folds"] = settings.folds;
  const Settings placed({Linear(1, 1)}, MSE(), SGD(), {.device = run.device, .precision = run.precision});
  description["precision"] = to_string(placed.precision);
  description["rows_crc32"] = fingerprint_of(table, fit_as_version1(table, encoding));
  return {table, encoder, encoding, folds, space, std::move(sweep), std::move(description)};
}

}  // namespace hl::io
