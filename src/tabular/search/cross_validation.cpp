#include "tabular/search/cross_validation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "tabular/model/settings.hpp"
#include "tabular/search/populations.hpp"
#include "tabular/search/seeds.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// A population keeps all its models in memory.
constexpr std::int64_t kMostMembers = 1024;
constexpr std::size_t kCompiledAhead = 3;

/// Trials that can be members of one population.
struct Group {
  /// Those of any one.
  TableSettings settings;
  std::vector<const Trial*> trials;
  /// Of each trial, in proportion to its time.
  double cost = 0.0;
};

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
  std::map<PopulationKey, Group> by_key;
  for (const Trial& trial : plan.sweep.trials) {
    if (journal.results().contains(trial.number)) continue;
    Group& group = by_key[population_of(trial.settings)];
    if (group.trials.empty()) group = {trial.settings, {}, cost_of(trial.settings, plan.encoder)};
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
      members.push_back(member_for(own, seed_for(chosen(own.seed), Purpose::Fold, trial->number, fold)));
      members.back().rows = folds.each[fold].training;
      members.back().validation_rows = folds.each[fold].held_out;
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
    if (member.outcome != Outcome::Diverged) seen = member.epochs.back().validation.value_or(seen);
    if (!std::isfinite(seen.loss)) seen = {0, NAN, NAN};
    result.losses.push_back(seen.loss);
    result.scores.push_back(measure == "accuracy" ? seen.accuracy
                            : measure == "rmse"   ? std::sqrt(seen.loss) * fold.deviation
                            : measure == "mae"    ? seen.loss * fold.deviation
                                                  : seen.loss);
  }
  return result;
}

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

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
  std::map<std::size_t, std::future<void>> compiling;
  for (std::size_t index = 0; index < groups.size(); ++index) {
    if (run.stop != nullptr && run.stop->load()) break;
    const Group& group = groups[index];
    const auto is_encoded_alike = [&](std::size_t other) {
      return other < groups.size() && encoding_of(groups[other].settings) == encoding_of(group.settings);
    };
    if (!folds || !is_encoded_alike(index - 1)) {
      compiling.clear();
      folds.emplace(plan.table, plan.folds, encoder_options_for(group.settings));
      folds->data = folds->data.to(run.device);
    }
    const FoldData& data = *folds;
    for (std::size_t next = index + 1; next <= index + kCompiledAhead && is_encoded_alike(next); ++next) {
      if (!compiling.contains(next))
        compiling[next] = compile_ahead(groups[next].settings, data.data, plan, run);
    }
    compiling.erase(index);
    Population population = population_for(group.settings, members_of(group, data), data.data, plan, run);
    if (run.executor == Executor::Auto && run.device.is_cuda() && population.executor() != Executor::Fused)
      notes.insert(text("Some trials were not on the fused executor: ", population.executor_reason(), "."));

    const double cost = cost_of({group});
    std::vector<std::int64_t> ended(group.trials.size());
    PopulationFitOptions options{
        .epochs = chosen(group.settings.epochs), .stop = run.stop, .memory_budget = run.memory_budget};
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
