#include "hotloop/sweep.hpp"

#include <algorithm>
#include <cmath>

#include "io/sweep/cross_validation.hpp"
#include "io/sweep/refit.hpp"
#include "io/table_model/table_file.hpp"
#include "tensor/system.hpp"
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

/// The loss settles ties. Trials that diverged or have not ended come last.
void rank_trials(Sweep& sweep) {
  const double sign = sweep.measure == "accuracy" ? -1.0 : 1.0;
  std::ranges::sort(sweep.trials, {}, [&](const Trial& trial) {
    const bool has_score = !std::isnan(trial.score);
    return std::tuple(has_score ? sign * trial.score : HUGE_VAL, has_score ? trial.loss : 0.0, trial.number);
  });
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
  if (!run.out.empty()) require_writable(run.out);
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
  if (std::filesystem::exists(run.out))
    sweep.notes.push_back(text(run.out.string(), " exists, and will be replaced."));
  if (run.on_start) run.on_start(sweep, plan.encoder);

  for (const std::string& note : io::cross_validate(plan, run, ranks, journal)) sweep.notes.push_back(note);
  journal.share();
  sweep.stopped = take_scores(sweep, journal) < std::ssize(sweep.trials);
  rank_trials(sweep);
  if (run.rank == 0 && !sweep.stopped) io::refit_best(sweep, settings.ensemble, plan, run);
  if (sweep.training && !run.out.empty()) save(sweep, sweep.training->model, journal, run.out);

  // No rank lets go of its results until rank 0 has saved them all.
  if (run.all_gather) sweep.stopped = run.all_gather(sweep.stopped ? "stopped" : "saved").at(0) == "stopped";
  if (!sweep.stopped) journal.remove();
  return sweep;
}

}  // namespace hl
