#include "tabular/search/refit.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "hotloop/error.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/search/ensemble.hpp"
#include "tabular/search/populations.hpp"
#include "tabular/search/seeds.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// A member of the model.
struct Refit {
  std::int64_t trial;
  /// With the member's own seed.
  TableSettings settings;
  /// Absent if it diverged.
  std::optional<EncodedNetwork> trained{};
  std::vector<Epoch> epochs{};
};

struct Refitting {
  bool stopped = false;
  double seconds = 0.0;
  Executor executor = Executor::Auto;
  Precision precision = Precision::Auto;
};

/// The trials that are behind the best by no more than its folds' scores deviate. Others would drag it down.
/// Their encodings take turns, since members that see the rows differently gain most from being averaged.
std::vector<const Trial*> contenders_in(const Sweep& sweep) {
  const Trial& best = sweep.trials[0];
  std::map<Encoding, std::int64_t> turns;
  std::multimap<std::int64_t, const Trial*> by_turn;
  for (const Trial& trial : sweep.trials) {
    if (std::abs(trial.score - best.score) <= best.deviation)
      by_turn.emplace(turns[encoding_of(trial.settings)]++, &trial);
  }
  std::vector<const Trial*> contenders;
  contenders.reserve(by_turn.size());
  for (const auto& [turn, trial] : by_turn) contenders.push_back(trial);
  return contenders;
}

Refitting train_all(std::vector<Refit>& refits, const SweepPlan& plan, const SweepRun& run) {
  std::map<PopulationKey, std::vector<Refit*>> groups;
  for (Refit& refit : refits) groups[population_of(refit.settings)].push_back(&refit);
  std::map<Encoding, std::pair<Encoder, Dataset>> encoded;
  Refitting result;
  for (const auto& [key, group] : groups) {
    const TableSettings& settings = group[0]->settings;
    if (!encoded.contains(key.first)) {
      // The folds give only the width. Fitted anew, since another rank or run may have had this trial.
      const FoldEncoders encoders(plan.table, plan.folds, encoder_options_for(settings));
      encoded.try_emplace(
          key.first, encoders.whole(),
          stack_encodings(plan.table, plan.folds, {encoders.whole()}, encoders.width).to(run.device));
    }
    const auto& [encoder, data] = encoded.at(key.first);
    std::vector<Member> members;
    for (const Refit* refit : group)
      members.push_back(member_for(refit->settings, chosen(refit->settings.seed)));
    Population population = population_for(settings, members, data, plan, run);
    const PopulationFitResult fit = population.fit(
        data, {.epochs = chosen(settings.epochs), .stop = run.stop, .memory_budget = run.memory_budget});
    result = {fit.stopped, result.seconds + fit.seconds, population.executor(), population.precision()};
    if (fit.stopped) break;
    for (std::int64_t i = 0; i < population.size(); ++i) {
      if (population.result(i).outcome == Outcome::Diverged) continue;
      group[i]->trained = {encoder, population.model(i)};
      group[i]->epochs = population.result(i).epochs;
    }
  }
  return result;
}

NonFiniteLoss all_diverged(const char* what) {
  return {text(what, " diverged; search lower values of --lr"), 0};
}

}  // namespace

void refit_best(Sweep& sweep, std::int64_t members, const SweepPlan& plan, const SweepRun& run) {
  const std::vector<const Trial*> contenders = contenders_in(sweep);
  if (contenders.empty()) throw all_diverged("every trial");
  if (std::ssize(contenders) < members) {
    sweep.notes.push_back(text("The trials after rank ", contenders.size(),
                               " are clearly behind, so the ensemble repeats the best with other seeds."));
  }
  std::vector<Refit> refits;
  for (std::size_t i = 0; std::ssize(refits) < members; ++i) {
    const Trial& trial = *contenders[i % contenders.size()];
    refits.push_back({trial.number, trial.settings});
    refits.back().settings.seed = seed_for(chosen(trial.settings.seed), Purpose::Refit, std::ssize(refits));
  }
  const Refitting refitting = train_all(refits, plan, run);
  sweep.stopped = refitting.stopped;
  if (sweep.stopped) return;

  std::vector<EncodedNetwork> networks;
  for (const Refit& refit : refits) {
    if (refit.trained) {
      networks.push_back(*refit.trained);
      sweep.chosen.push_back(refit.trial);
    } else {
      sweep.notes.push_back(
          text("Trial ", refit.trial, " diverged on all rows, and is left out of the model."));
    }
  }
  if (networks.empty()) throw all_diverged("on all rows, every chosen trial");
  const Refit& first =
      *std::ranges::find_if(refits, [](const Refit& own) { return own.trained.has_value(); });
  sweep.training = {.model = ensemble_of(networks),
                    .settings = first.settings,
                    .notes = sweep.notes,
                    .training_rows = plan.folds.rows,
                    .epochs = first.epochs,
                    .seconds = refitting.seconds,
                    .device = run.device,
                    .executor = refitting.executor,
                    .precision = refitting.precision};
}

}  // namespace hl::io
