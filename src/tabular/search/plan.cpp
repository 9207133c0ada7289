#include "tabular/search/plan.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "formats/model/limits.hpp"
#include "hotloop/layers.hpp"
#include "tabular/encode/version1.hpp"
#include "tabular/model/caveats.hpp"
#include "tabular/model/file_limits.hpp"
#include "tabular/model/runner.hpp"
#include "tabular/model/saved_run.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/search/defaults.hpp"
#include "tabular/search/populations.hpp"
#include "tensor/text.hpp"
#include "train/settings.hpp"

namespace hl::io {
namespace {

constexpr std::int64_t kUsualTrials = 100;

/// The first fold that does not define the metric, if there is one.
std::optional<std::int64_t> fold_without(Metric metric, const SweepPlan& plan) {
  for (std::int64_t fold = 0; fold < plan.folds.count(); ++fold) {
    const Tensor zeros = Tensor::zeros({std::ssize(plan.folds.each[fold].validation), plan.encoder.outputs()},
                                       DType::F32, Device::cpu());
    if (std::isnan(score_of(metric, plan.held_out.answers(fold, zeros)))) return fold;
  }
  return std::nullopt;
}

std::string measure_for(const SweepPlan& plan) {
  const TableSettings& fixed = plan.fixed;
  const bool classifies = fixed.task == Task::Classify;
  if (fixed.metric) {
    if (const std::optional<std::int64_t> fold = fold_without(*fixed.metric, plan)) {
      throw ValueError(text("--metric ", to_string(*fixed.metric), " is not defined on the rows of fold ",
                            *fold + 1,
                            ", whose targets are too alike; pass fewer --folds, or another metric"));
    }
    return to_string(*fixed.metric);
  }
  if (plan.weighs || !fixed.more_targets.empty()) {
    const Metric usual = fixed.loss == "l1" ? Metric::Mae : usual_metric(plan.encoder);
    return to_string(!fold_without(usual, plan) ? usual : classifies ? Metric::LogLoss : Metric::Rmse);
  }
  // A network that is scored on several folds has one loss for them all.
  const bool has_losses = !plan.folds.validation_table;
  if (classifies) return !chosen(fixed.balance) ? "accuracy" : has_losses ? "loss" : "balanced-accuracy";
  if (fixed.loss.value_or("mse") == "mse") return "rmse";
  return fixed.loss != "l1" && has_losses ? "loss" : "mae";
}

void require_few_enough(std::int64_t trials, std::int64_t folds) {
  if (trials < 1) throw ValueError(text("--trials must be at least 1, but is ", trials));
  if (trials <= kMaxModels / folds) return;
  throw ValueError(text(trials, " trials of ", folds, " folds are more than the limit of ", kMaxModels,
                        " models; ask for fewer with --trials"));
}

std::int64_t count_trials(const Space& space, const SweepSettings& settings,
                          std::vector<std::string>& notes) {
  const std::optional<std::int64_t> size = space.size();
  std::int64_t trials = settings.trials.value_or(size.value_or(kUsualTrials));
  if (size && *size < trials) {
    trials = *size;
    notes.push_back(text("The grid has only ", trials, " combinations, and each is tried once."));
  }
  require_few_enough(trials, settings.folds);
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

void note_caveats(const SweepPlan& plan, std::vector<std::string>& notes) {
  const Column target = plan.table.column(plan.fixed.target);
  if (plan.fixed.task == Task::Regress)
    note_far_targets(target, rows_by_target(plan.table, plan.fixed), notes);
  if (const std::optional<Table>& other = plan.folds.validation_table) {
    if (!plan.encoder.weight().empty() && !plan.encoder.encode_weights(*other, {}).defined())
      notes.push_back(
          text("The validation file lacks ", quote(plan.encoder.weight()), ", so its rows count alike."));
    note_repeated_rows(plan.table, *other, plan.encoder,
                       {plan.folds.rows, plan.encoder.target_rows(*other).usable}, notes);
    return;
  }
  if (!plan.fixed.group.empty())
    notes.push_back(
        text("Each fold holds out whole groups of ", quote(plan.fixed.group), ", which is no input."));
  if (!plan.fixed.time.empty())
    notes.push_back(
        text("Each fold holds out one period of ", quote(plan.fixed.time), ", and trains on those before."));
  const TableSplit& first = plan.folds.each[0];  // One fold stands for all.
  note_repeated_rows(plan.table, plan.table, plan.encoder, {first.training, first.validation}, notes);
}

/// Any trial may turn out to be the one that fills the ensemble.
void require_storable_trials(const SweepPlan& plan) {
  const Sweep& sweep = plan.sweep;
  const Encoder& encoder = plan.encoder;
  constexpr std::int64_t kBytesForATrial = 200;
  constexpr std::int64_t kBytesForAFold = 50;
  constexpr std::int64_t kBytesForAChoice = 600;
  const FileExtras extras{
      .members = plan.members,
      .header_bytes = header_bytes_of(encoder) + plan.members * kBytesForAChoice +
                      std::ssize(sweep.trials) * (kBytesForATrial + plan.folds.count() * kBytesForAFold)};
  std::set<PopulationKey> checked;
  for (const Trial& trial : sweep.trials) {
    if (checked.insert(population_of(trial.settings)).second)
      require_storable(network_for(trial.settings, encoder), extras);
  }
}

SweepPlan plan_folds(const Table& table, TableSettings fixed, std::int64_t count) {
  if (fixed.metric == Metric::Mae && !fixed.loss) fixed.loss = "l1";
  EncoderOptions encoding = encoder_options_for(fixed);
  check_encoder_options(encoding);
  require_one_split(table, fixed);
  const Encoder encoder = Encoder::fit(table, encoding);
  fixed.target = encoder.target().name;
  fixed.task = encoder.target().task;
  if (fixed.metric) require_metric_for(fixed.task, *fixed.metric);
  Folds folds = make_folds(table, fixed, encoder, count);
  HeldOut held_out(table, folds, encoder);
  return {table, encoder, std::move(encoding), std::move(fixed), std::move(folds), std::move(held_out)};
}

/// Comes before the trials are drawn.
void describe_table(SweepPlan& plan) {
  plan.sweep = {.measure = measure_for(plan), .notes = plan.table.notes()};
  for (const TableSplit& fold : plan.folds.each) plan.sweep.validation_rows += std::ssize(fold.validation);
  std::vector<std::string>& notes = plan.sweep.notes;
  notes.insert(notes.end(), plan.encoder.notes().begin(), plan.encoder.notes().end());
  note_caveats(plan, notes);
}

void draw_trials(SweepPlan& plan, std::int64_t count) {
  std::vector<Trial>& trials = plan.sweep.trials;
  for (std::int64_t i = 0; i < count; ++i) trials.push_back(plan.rounds.back().trial(std::ssize(trials) + 1));
}

void describe_search(SweepPlan& plan, const SweepRun& run, std::uint32_t fingerprint) {
  if (!run.out.empty()) require_storable_trials(plan);
  Json& description = plan.description = json_of(plan.fixed);
  for (const Axis& axis : plan.rounds[0].axes()) {
    plan.sweep.searched.push_back(axis.name());
    description["search"].push_back(axis.words());
  }
  description["seed"] = chosen(plan.fixed.seed);
  description["folds"] = plan.folds.count();
  const Settings placed({Linear(1, 1)}, MSE(), SGD(), {.device = run.device, .precision = run.precision});
  description["precision"] = to_string(placed.precision);

  // Which rows are held out, unless that follows from the seed and the targets.
  const auto cover = [&](const auto& values) {
    fingerprint = crc32_of({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])},
                           fingerprint);
  };
  if (const std::optional<Table>& other = plan.folds.validation_table) {
    const Dataset rows =
        CellCoder(plan.encoder, plan.table).encode(*other, plan.encoder.target_rows(*other).usable);
    cover(std::array{fingerprint_of(rows, {})});
  } else if (!plan.fixed.group.empty() || !plan.fixed.time.empty()) {
    for (const TableSplit& fold : plan.folds.each) cover(fold.validation);
  }
  description["rows_crc32"] = fingerprint;
}

}  // namespace

std::uint32_t fingerprint_of(const Table& table, const Encoder& encoder) {
  const std::vector<std::int64_t> rows = encoder.target_rows(table).usable;
  std::uint32_t sum = 0;
  const auto cover = [&](const Tensor& part) {
    if (part.defined())
      sum = crc32_of(
          std::string_view(static_cast<const char*>(part.raw_data()), part.numel() * size_of(part.dtype())),
          sum);
  };
  for (const Encoder::Rows block : blocks_of(rows, encoder, 1)) cover(encoder.encode_inputs(table, block));
  const Dataset rest = EncoderData::encode_targets(encoder, table, rows);
  cover(rest.targets);
  cover(rest.weights);
  // The features are standardized, and so would hide a change of units.
  return crc32_of(json_as_version1(encoder), sum);
}

SweepPlan plan_sweep(const Table& table, TableSettings fixed, const SweepSettings& settings,
                     const SweepRun& run) {
  SweepPlan plan = plan_folds(table, std::move(fixed), settings.folds);
  if (plan.fixed.task == Task::Classify) require_rows_of_each_class(table, plan.encoder, plan.folds);
  const Space& space =
      plan.rounds.emplace_back(plan.fixed, settings.search, table, plan.encoder, plan.folds.training_rows());
  if (const std::optional<EncoderOptions> widest = widest_encoding(plan.fixed, space)) {
    plan.encoding = *widest;
    plan.encoder = Encoder::fit(table, plan.encoding);
  }
  describe_table(plan);
  plan.stages = {count_trials(space, settings, plan.sweep.notes)};
  plan.members = settings.ensemble;
  draw_trials(plan, plan.stages[0]);
  describe_search(plan, run, fingerprint_of(table, fit_as_version1(table, plan.encoding)));
  std::string searching = "Searching";
  for (const Axis& axis : space.axes()) searching += " " + axis.words();
  plan.sweep.notes.push_back(searching + ".");
  return plan;
}

SweepPlan plan_auto(const Table& table, TableSettings fixed, const AutoSettings& settings,
                    const SweepRun& run) {
  check_encoder_options(encoder_options_for(fixed));
  choose_auto_encoding(fixed, table, run.device);
  SweepPlan plan = plan_folds(table, std::move(fixed), settings.folds);
  plan.weighs = true;
  plan.members = settings.ensemble.value_or(auto_members(run.device));
  if (plan.members < 1 || plan.members > kMaxMembers)
    throw ValueError(text("--ensemble must be from 1 to ", kMaxMembers, ", but is ", plan.members));
  if (settings.trials) require_few_enough(*settings.trials, settings.folds);
  const std::int64_t rows = plan.folds.training_rows();
  choose_auto_defaults(plan.fixed, plan.encoder, rows, run.device);
  describe_table(plan);
  for (const AutoRound& round : auto_rounds(plan.fixed, plan.encoder, rows, settings.trials, run.device)) {
    plan.rounds.emplace_back(plan.fixed, round.search, table, plan.encoder, rows, /*preset=*/true);
    draw_trials(plan, round.trials);
    // One round cannot tell whether a longer one would pay.
    if (plan.rounds.size() == 2) plan.stages.clear();
    plan.stages.push_back(std::ssize(plan.sweep.trials));
  }
  require_few_enough(plan.stages.back(), settings.folds);
  // A table that affords few trials affords few members.
  if (!settings.ensemble && !settings.trials) plan.members = std::min(plan.members, plan.stages.back());
  const Dataset cells = CellCoder(plan.encoder, table).encode(table, plan.folds.rows);
  describe_search(plan, run, crc32_of(plan.encoder.to_json(), fingerprint_of(cells, {})));
  plan.description["auto"] = true;
  plan.description["trials"] = plan.stages.back();
  return plan;
}

}  // namespace hl::io
