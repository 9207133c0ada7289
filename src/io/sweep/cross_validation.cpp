#include "io/sweep/cross_validation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "hotloop/population.hpp"
#include "io/sweep/seeds.hpp"
#include "io/table_model/run_file.hpp"
#include "io/table_model/settings.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// A population keeps all its models in memory.
constexpr std::int64_t kMostMembers = 1024;

/// Trials that can be members of one population.
struct Group {
  /// What they share.
  TableSettings settings;
  std::vector<const Trial*> trials;
  /// Of each trial, in proportion to its time.
  double cost = 0.0;
};

TableSettings shared_part(TableSettings settings) {
  settings.lr = 1.0;
  settings.weight_decay = 0.0;
  if (chosen(settings.dropout) > 0.0) settings.dropout = 0.5;
  return settings;
}

double cost_of(const TableSettings& settings, const Encoder& encoder) {
  const std::int64_t numeric = std::ranges::count(encoder.columns(), ColumnType::Numeric, &InputColumn::type);
  auto inputs = static_cast<double>(std::ssize(encoder.features()) + numeric * chosen(settings.numeric_bins));
  double parameters = 0.0;
  for (const std::int64_t width : chosen(settings.hidden))
    parameters += std::exchange(inputs, static_cast<double>(width)) * static_cast<double>(width);
  return (parameters + inputs * static_cast<double>(encoder.outputs())) *
         static_cast<double>(chosen(settings.epochs));
}

/// Those that are encoded alike follow each other.
std::vector<Group> groups_to_do(const SweepPlan& plan, const Journal& journal) {
  std::map<std::pair<std::pair<int, int>, std::string>, Group> by_key;
  for (const Trial& trial : plan.sweep.trials) {
    if (journal.results().contains(trial.number)) continue;
    const TableSettings shared = shared_part(trial.settings);
    Group& group =
        by_key[{encoding_of(trial), json_of(shared).dump(-1, ' ', false, Json::error_handler_t::replace)}];
    if (group.trials.empty()) group = {shared, {}, cost_of(shared, plan.encoder)};
    group.trials.push_back(&trial);
  }
  std::vector<Group> groups;
  groups.reserve(by_key.size());
  for (auto& [key, group] : by_key) groups.push_back(std::move(group));
  return groups;
}

double cost_of(const std::vector<Group>& groups) {
  double total = 0.0;
  for (const Group& group : groups) total += group.cost * static_cast<double>(group.trials.size());
  return total;
}

/// Each rank gets an unbroken stretch of equal cost, which keeps its populations large and few.
std::vector<Group> share_of(const std::vector<Group>& groups, int rank, int ranks, std::int64_t folds) {
  const double total = cost_of(groups);
  std::vector<Group> share;
  double before = 0.0;
  for (const Group& group : groups) {
    bool is_open = false;
    for (const Trial* trial : group.trials) {
      const auto owner = static_cast<int>((before + group.cost / 2) / total * ranks);
      before += group.cost;
      if (std::min(owner, ranks - 1) != rank) continue;
      if (!is_open) share.push_back({group.settings, {}, group.cost});
      share.back().trials.push_back(trial);
      is_open = std::ssize(share.back().trials) * folds < kMostMembers;
    }
  }
  return share;
}

std::vector<Member> members_of(const Group& group, const FoldData& folds) {
  std::vector<Member> members;
  for (const Trial* trial : group.trials) {
    const TableSettings& own = trial->settings;
    for (std::int64_t fold = 0; fold < std::ssize(folds.each); ++fold) {
      members.push_back({.seed = seed_for(chosen(own.seed), Purpose::Fold, trial->number, fold),
                         .lr = own.lr,
                         .weight_decay = own.weight_decay,
                         .rows = folds.each[fold].training,
                         .validation_rows = folds.each[fold].held_out});
      if (chosen(own.dropout) > 0.0 && !chosen(own.hidden).empty()) members.back().dropout = own.dropout;
    }
  }
  return members;
}

TrialResult result_of(const Population& population, std::int64_t first_member, const FoldData& folds,
                      const std::string& measure) {
  TrialResult result;
  for (const FoldData::Fold& fold : folds.each) {
    const MemberResult& member = population.result(first_member++);
    Metrics seen{0, NAN, NAN};
    if (member.outcome != Outcome::Diverged)
      seen = member.best.value_or(member.epochs.back()).validation.value_or(seen);
    if (!std::isfinite(seen.loss)) seen = {0, NAN, NAN};
    result.losses.push_back(seen.loss);
    result.scores.push_back(measure == "accuracy" ? seen.accuracy
                            : measure == "rmse"   ? std::sqrt(seen.loss) * fold.deviation
                                                  : seen.loss);
  }
  return result;
}

Population population_for(const Group& group, const FoldData& folds, const SweepPlan& plan,
                          const SweepRun& run) {
  const Recipe recipe =
      recipe_for(group.settings, {.device = run.device, .executor = run.executor, .precision = run.precision},
                 plan.encoder, folds.data.targets, plan.folds.training_rows());
  return {network_for(group.settings, folds.data.inputs.size(1), plan.encoder.outputs()), recipe.loss,
          recipe.optimizer, members_of(group, folds), recipe.options};
}

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

std::pair<int, int> encoding_of(const Trial& trial) {
  return {chosen(trial.settings.numeric_bins), chosen(trial.settings.max_categories)};
}

Trial scored(Trial trial, const TrialResult& result) {
  trial.scores = result.scores;
  trial.score = mean_of(result.scores);
  trial.loss = mean_of(result.losses);
  double squares = 0.0;
  for (const double score : result.scores) squares += (score - trial.score) * (score - trial.score);
  trial.deviation = std::sqrt(squares / static_cast<double>(result.scores.size() - 1));
  return trial;
}

std::vector<std::string> cross_validate(const SweepPlan& plan, const SweepRun& run, int ranks,
                                        Journal& journal) {
  const std::int64_t count = plan.folds.count;
  const std::vector<Group> groups = share_of(groups_to_do(plan, journal), run.rank, ranks, count);
  const double total = cost_of(groups);
  double done = 0.0;
  std::set<std::string> notes;
  std::optional<FoldData> folds;
  std::pair<int, int> encoding;
  for (const Group& group : groups) {
    if (run.stop != nullptr && run.stop->load()) break;
    if (!folds || encoding != encoding_of(*group.trials[0])) {
      encoding = encoding_of(*group.trials[0]);
      folds.emplace(plan.table, plan.folds, encoder_options_for(group.settings));
    }
    const FoldData& data = *folds;
    Population population = population_for(group, data, plan, run);
    if (run.executor == Executor::Auto && run.device.is_cuda() && population.executor() != Executor::Fused)
      notes.insert(text("Some trials were not on the fused executor: ", population.executor_reason(), "."));

    const double cost = cost_of({group});
    std::vector<std::int64_t> ended(group.trials.size());
    PopulationFitOptions options{.epochs = chosen(group.settings.epochs),
                                 .patience = chosen(group.settings.patience),
                                 .stop = run.stop,
                                 .memory_budget = run.memory_budget};
    options.on_member = [&](std::int64_t member) {
      const std::int64_t place = member / count;
      if (++ended[place] < count) return;
      const Trial& trial = *group.trials[place];
      const TrialResult result = result_of(population, place * count, data, plan.sweep.measure);
      journal.add(trial.number, result);
      if (run.on_trial) run.on_trial(scored(trial, result));
    };
    if (run.on_progress)
      options.on_progress = [&](double own) { run.on_progress((done + own * cost) / total); };
    population.fit(data.data, options);
    done += cost;
  }
  return {notes.begin(), notes.end()};
}

}  // namespace hl::io
