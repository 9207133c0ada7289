#include "hotloop/sweep.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tabular/model/output_lock.hpp"
#include "tabular/model/saved_run.hpp"
#include "tabular/model/table_file.hpp"
#include "tabular/search/cross_validation.hpp"
#include "tabular/search/refit.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// Gives the trials the scores that the journal has, and returns how many those are.
std::int64_t take_scores(Sweep& sweep, const io::Journal& journal) {
  std::int64_t count = 0;
  for (Trial& trial : sweep.trials) {
    const auto found = journal.results().find(trial.number);
    if (found == journal.results().end()) continue;
    trial = io::scored(trial, found->second);
    ++count;
  }
  return count;
}

/// The lowest is the best. The loss settles ties. Trials that diverged or have not ended come last.
auto rank_of(const Sweep& sweep, double score, double loss, std::int64_t number) {
  if (std::isnan(score)) return std::tuple(HUGE_VAL, 0.0, number);
  return std::tuple(sweep.measure == "accuracy" ? -score : score, loss, number);
}

void rank_trials(Sweep& sweep) {
  std::ranges::sort(sweep.trials, {}, [&](const Trial& trial) {
    return rank_of(sweep, trial.score, trial.loss, trial.number);
  });
}

/// Sweep::validation, once all trials have ended. No fold has a say in the choice that it judges.
double validate_the_choice(const Sweep& sweep, const io::Journal& journal, std::int64_t folds) {
  // The mean of the folds' RMSEs would play down an error that falls into one of them.
  const double power = sweep.measure == "rmse" ? 2.0 : 1.0;
  double sum = 0.0;
  for (std::int64_t fold = 0; fold < folds; ++fold) {
    const auto on_other_folds = [&](const std::vector<double>& values) {
      return std::accumulate(values.begin() + fold + 1, values.end(),
                             std::accumulate(values.begin(), values.begin() + fold, 0.0));
    };
    const Trial& choice = *std::ranges::min_element(sweep.trials, {}, [&](const Trial& trial) {
      const double score = std::isnan(trial.score) ? trial.score : on_other_folds(trial.scores);
      return rank_of(sweep, score, on_other_folds(journal.results().at(trial.number).losses), trial.number);
    });
    sum += std::pow(choice.scores[fold], power);
  }
  return std::pow(sum / static_cast<double>(folds), 1 / power);
}

void save(const Sweep& sweep, const TableModel& model, const io::Journal& journal,
          const std::filesystem::path& path) {
  io::Archive archive;
  io::put_table_model(archive, model);
  journal.put(sweep, archive);
  archive.save(path);
}

}  // namespace

Sweep sweep_table(const Table& table, const TableSettings& fixed, const SweepSettings& settings,
                  const SweepRun& run) {
  if (run.resume && run.out.empty()) throw ValueError("--resume needs --out");
  const bool writes = run.rank == 0 && !run.out.empty();
  const io::OutputLock lock(writes ? run.out : "");
  if (writes) io::remove_needless_copies(run.out);
  const io::SweepPlan plan = io::plan_sweep(table, fixed, settings, run);
  io::Journal journal(plan, run);
  const int ranks = journal.share();
  if (run.rank < 0 || run.rank >= ranks)
    throw ValueError(text("sweep_table: the rank must be from 0 to ", ranks - 1, ", but is ", run.rank));

  Sweep sweep = plan.sweep;
  for (const std::string& note : journal.notes()) sweep.notes.push_back(note);
  sweep.resumed = take_scores(sweep, journal);
  if (sweep.resumed > 0)
    sweep.notes.push_back(
        text("Resuming: ", sweep.resumed, " of ", sweep.trials.size(), " trials have ended."));
  if (sweep.resumed == 0 && run.resume)
    sweep.notes.emplace_back("There is nothing to resume, so the sweep starts anew.");
  std::vector<io::KeptCopy> kept;
  if (const auto stopped = io::SavedRun::checkpoint_at(writes ? run.out : "")) kept = stopped->kept_copies();
  io::note_copies(kept, run.out, sweep.notes);
  if (std::filesystem::exists(run.out))
    sweep.notes.push_back(text(run.out.string(), " exists, and will be replaced."));
  if (run.on_start) run.on_start(sweep, plan.encoder);

  for (const std::string& note : io::cross_validate(plan, run, ranks, journal)) sweep.notes.push_back(note);
  journal.share();
  sweep.stopped = take_scores(sweep, journal) < std::ssize(sweep.trials);
  rank_trials(sweep);
  if (!sweep.stopped) sweep.validation = validate_the_choice(sweep, journal, plan.folds.count);
  if (run.rank == 0 && !sweep.stopped) io::refit_best(sweep, settings.ensemble, plan, run);
  if (sweep.training && writes) {
    const TableModel& model = sweep.training->model;
    io::save_in_place_of(kept, run.out, [&] { save(sweep, model, journal, run.out); });
  }

  // No rank lets go of its results until rank 0 has saved them all.
  if (run.all_gather) sweep.stopped = run.all_gather(sweep.stopped ? "stopped" : "saved").at(0) == "stopped";
  if (!sweep.stopped) journal.remove();
  return sweep;
}

}  // namespace hl
