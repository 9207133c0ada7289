#include "tabular/search/refit.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "hotloop/error.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/search/seeds.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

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

/// Trains each pick on one fold.
struct Refit {
  std::int64_t fold;
  std::vector<Pick> picks;
  std::vector<TableSettings> settings{};  ///< With the members' own seeds.
  std::vector<Trained> trained{};

  [[nodiscard]] bool has_a_network() const {
    return std::ranges::any_of(trained, [](const Trained& own) { return own.network.has_value(); });
  }
};

TableTraining training_of(const Refit& refit, const Fitted& fitted, const SweepPlan& plan, Device device) {
  std::vector<EncodedNetwork> networks;
  std::vector<double> weights;
  std::size_t first = 0;
  for (std::size_t i = 0; i < refit.picks.size(); ++i) {
    const std::optional<EncodedNetwork>& network = refit.trained[i].network;
    if (!network) continue;
    if (networks.empty()) first = i;
    networks.push_back(*network);
    weights.push_back(refit.picks[i].weight);
  }
  const Encoder::Rows rows = plan.folds.training(refit.fold);
  return {.model = ensemble_of(networks, weights),
          .settings = refit.settings[first],
          .training_rows = {rows.begin(), rows.end()},
          .epochs = refit.trained[first].result.epochs,
          .seconds = fitted.seconds,
          .device = device,
          .executor = fitted.executor,
          .precision = fitted.precision};
}

}  // namespace

std::vector<Pick> best_of_leaderboard(Sweep& sweep, std::int64_t members) {
  const std::vector<const Trial*> contenders = contenders_in(sweep);
  if (contenders.empty()) return {};
  if (std::ssize(contenders) < members) {
    sweep.notes.push_back(text("The trials after rank ", contenders.size(),
                               " are clearly behind, so the ensemble repeats the best with other seeds."));
  }
  std::vector<Pick> picks;
  for (std::size_t i = 0; std::ssize(picks) < members; ++i)
    picks.push_back({contenders[i % contenders.size()]->number, 1.0});
  return picks;
}

std::vector<Pick> members_for(const Shares& shares, std::int64_t members) {
  std::map<std::int64_t, int> seeds;
  for (const auto& [trial, share] : shares) seeds[trial] = 1;
  for (auto count = std::ssize(shares); count < members && count > 0; ++count)
    ++seeds[std::ranges::max_element(shares, {}, [&](const auto& own) {
              return own.second / seeds[own.first];
            })->first];
  std::vector<Pick> picks;
  for (const auto& [trial, share] : shares)
    picks.insert(picks.end(), seeds[trial], {trial, share / seeds[trial]});
  std::ranges::stable_sort(picks, std::greater(), [&](const Pick& own) { return shares.at(own.trial); });
  return picks;
}

void refit(Sweep& sweep, const std::vector<Pick>& picks, FoldData& data, const SweepPlan& plan,
           const SweepRun& run, const std::function<bool()>& is_late) {
  std::vector<Refit> refits{{plan.folds.whole(), picks}};
  if (run.explain && !plan.folds.validation_table) {
    // A few trials show which columns matter about as well as all.
    constexpr std::size_t kMostExplained = 4;
    std::vector<Pick>& few = refits.emplace_back(Refit{plan.folds.count() - 1, {}}).picks;
    for (const Pick& pick : picks) {
      const auto same = std::ranges::find(few, pick.trial, &Pick::trial);
      if (same != few.end()) {
        same->weight += pick.weight;
      } else if (few.size() < kMostExplained) {
        few.push_back(pick);
      }
    }
  }
  // Those of one population follow each other, and the first pick's go first. Each refit's first network
  // leads, since a time limit waits for those.
  std::map<std::pair<std::int64_t, PopulationKey>, std::size_t> turns;
  std::multimap<std::size_t, std::pair<Entrant, Trained*>> ordered;
  for (Refit& own : refits) {
    own.trained.resize(own.picks.size());
    for (const Pick& pick : own.picks) own.settings.push_back(plan.sweep.trials[pick.trial - 1].settings);
    for (std::size_t i = 0; i < own.picks.size(); ++i) {
      TableSettings& settings = own.settings[i];
      settings.seed = seed_for(chosen(settings.seed), Purpose::Refit, static_cast<std::int64_t>(i) + 1);
      const std::size_t turn =
          turns.try_emplace({own.fold, population_of(settings)}, turns.size()).first->second;
      ordered.emplace(i == 0 ? 0 : 1 + turn,
                      std::pair(Entrant{&settings, chosen(settings.seed), own.fold, /*is_scored=*/false},
                                &own.trained[i]));
    }
  }
  std::vector<Entrant> entrants;
  std::vector<Trained*> results;
  for (const auto& [turn, own] : ordered) {
    entrants.push_back(own.first);
    results.push_back(own.second);
  }
  const Refit& model = refits[0];
  const auto is_stopped = [&] { return run.stop != nullptr && run.stop->load(); };
  const Fitted fitted = train_entrants(
      entrants, 1, data, plan, run,
      {[&] { return is_stopped() || (is_late() && std::ranges::all_of(refits, &Refit::has_a_network)); },
       [&](std::size_t entrant, Trained trained) { *results[entrant] = std::move(trained); },
       [&](double /*done*/) {
         if (run.on_progress) run.on_progress(1.0);
       }});
  sweep.stopped = fitted.stopped && is_stopped();
  if (sweep.stopped) return;

  if (!model.has_a_network())
    throw NonFiniteLoss("on all rows, every chosen trial diverged; search lower values of --lr", 0);
  std::int64_t unfinished = 0;
  for (std::size_t i = 0; i < picks.size(); ++i) {
    const Outcome outcome = model.trained[i].result.outcome;
    if (model.trained[i].network) sweep.chosen.push_back(picks[i].trial);
    if (outcome == Outcome::Unfinished) ++unfinished;
    if (outcome == Outcome::Diverged)
      sweep.notes.push_back(
          text("Trial ", picks[i].trial, " diverged on all rows, and is left out of the model."));
  }
  if (unfinished > 0) {
    sweep.notes.push_back(text("The time limit left out ", unfinished, " of the model's ", picks.size(),
                               " members, so it may fall short of the out-of-fold score."));
  }
  sweep.training = training_of(model, fitted, plan, run.device);
  if (run.explain && plan.folds.validation_table) {
    TableTraining& own = sweep.fold_training.emplace(*sweep.training);
    own.validation_table = plan.folds.validation_table;
    own.validation_rows = plan.encoder.target_rows(*plan.folds.validation_table).usable;
  } else if (run.explain && refits[1].has_a_network()) {
    sweep.fold_training.emplace(training_of(refits[1], fitted, plan, run.device)).validation_rows =
        plan.folds.each.back().validation;
  }
}

}  // namespace hl::io
