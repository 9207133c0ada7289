#include "tabular/search/cross_validation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tabular/model/settings.hpp"
#include "tabular/search/seeds.hpp"

namespace hl::io {
namespace {

double score_on_fold(const Answers& answers, const SweepPlan& plan) {
  const Metric metric = parse_metric(plan.sweep.measure);
  // The model's threshold will be set for these two, and a trial should not be judged without it.
  const bool has_threshold = metric == Metric::F1 || metric == Metric::BalancedAccuracy;
  return score_of(metric,
                  has_threshold ? calibrated_answers(answers, answers, plan.encoder, plan.fixed) : answers);
}

TrialResult result_of(const std::vector<MemberResult>& networks, const SweepPlan& plan) {
  TrialResult result{{}, {}, KeptOutputs()};
  std::vector<Tensor> outputs;
  std::int64_t first = 0;
  for (std::int64_t fold = 0; fold < plan.folds.count(); ++fold) {
    const MemberResult& own = networks[fold % networks.size()];
    const double loss = own.outputs.defined() ? own.epochs.back().validation.value_or(Metrics{}).loss : NAN;
    result.losses.push_back(std::isfinite(loss) ? loss : NAN);
    result.scores.push_back(result.losses.back());
    if (!std::isfinite(loss)) continue;
    const std::int64_t end = first + std::ssize(plan.folds.each[fold].validation);
    outputs.push_back(own.outputs.slice(0, first, end));
    if (plan.folds.validation_table) first = end;
    if (plan.sweep.measure != "loss")
      result.scores.back() = score_on_fold(plan.held_out.answers(fold, outputs.back()), plan);
  }
  if (std::ssize(outputs) == plan.folds.count()) result.outputs = plan.held_out.sample(outputs);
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

std::vector<const Trial*> share_of(std::vector<const Trial*> trials, const SweepPlan& plan, int rank,
                                   int ranks) {
  // Short trials go first, so that a time limit leaves as many as it can.
  std::multimap<std::pair<std::int64_t, PopulationKey>, const Trial*> ordered;
  const auto cost = [&](const Trial* trial) { return cost_of(trial->settings, plan.encoder, 1); };
  double total = 0.0;
  for (const Trial* trial : trials) {
    ordered.emplace(std::pair(chosen(trial->settings.epochs), population_of(trial->settings)), trial);
    total += cost(trial);
  }
  trials.clear();
  double before = 0.0;
  for (const auto& [key, trial] : ordered) {
    const auto owner = static_cast<int>((before + cost(trial) / 2) / total * ranks);
    before += cost(trial);
    if (std::min(owner, ranks - 1) == rank) trials.push_back(trial);
  }
  return trials;
}

Fitted cross_validate(const std::vector<const Trial*>& trials, FoldData& data, const SweepPlan& plan,
                      const SweepRun& run, const TrialWatch& watch) {
  const std::int64_t count = plan.folds.networks();
  std::vector<Entrant> entrants;
  for (const Trial* trial : trials) {
    for (std::int64_t fold = 0; fold < count; ++fold) {
      const std::uint64_t seed = seed_for(chosen(trial->settings.seed), Purpose::Fold, trial->number, fold);
      entrants.push_back({&trial->settings, seed, fold, /*is_scored=*/true});
    }
  }
  std::map<std::size_t, std::vector<MemberResult>> under_way;
  const auto on_end = [&](std::size_t entrant, Trained trained) {
    const std::size_t place = entrant / count;
    std::vector<MemberResult>& networks = under_way.try_emplace(place, count).first->second;
    networks[entrant % count] = std::move(trained.result);
    if (std::ranges::count(networks, Outcome::Unfinished, &MemberResult::outcome) > 0) return;
    watch.on_trial(*trials[place], result_of(networks, plan));
    under_way.erase(place);
  };
  return train_entrants(entrants, count, data, plan, run, {watch.must_stop, on_end, watch.on_progress});
}

}  // namespace hl::io
