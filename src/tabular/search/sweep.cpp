#include "hotloop/sweep.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "tabular/model/output_lock.hpp"
#include "tabular/model/runner.hpp"
#include "tabular/model/saved_run.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/model/table_file.hpp"
#include "tabular/search/cross_validation.hpp"
#include "tabular/search/refit.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// Of a time limit, the shares after which the search ends, and after which the model's members do.
constexpr double kSearchShare = 0.7;
constexpr double kRefitShare = 0.95;
/// Longer trials run if the longest so far have this much of the ensemble.
constexpr double kPayingShare = 0.4;

class TimeLimit {
 public:
  explicit TimeLimit(std::optional<double> seconds) : seconds_(seconds.value_or(HUGE_VAL)) {
    if (!(seconds_ > 0)) throw ValueError(text("--time-limit must be above 0, but is ", seconds_));
  }

  [[nodiscard]] bool is_set() const { return std::isfinite(seconds_); }
  [[nodiscard]] bool is_past(double share) const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count() >
           share * seconds_;
  }

 private:
  double seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

bool is_stopped(const SweepRun& run) { return run.stop != nullptr && run.stop->load(); }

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
  return std::tuple(sweep.higher_is_better() ? -score : score, loss, number);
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

bool longer_pays(const io::SweepPlan& plan, const io::Journal& journal, std::int64_t trials) {
  const std::vector<Trial>& all = plan.sweep.trials;
  double longest = 0.0;
  for (const auto& [number, share] : io::Selection(plan, journal, trials).shares())
    longest += all[number - 1].settings.epochs == all[trials - 1].settings.epochs ? share : 0.0;
  return longest >= kPayingShare;
}

/// Runs this rank's share of the trials that the journal lacks, and returns how many were due.
std::int64_t search(Sweep& sweep, io::Journal& journal, io::FoldData& data, const io::SweepPlan& plan,
                    const SweepRun& run, int ranks, const TimeLimit& limit) {
  const auto lacking = [&](std::int64_t begin, std::int64_t end) {
    std::vector<const Trial*> trials;
    for (const Trial& trial : std::span(plan.sweep.trials).subspan(begin, end - begin)) {
      if (!journal.results().contains(trial.number)) trials.push_back(&trial);
    }
    return trials;
  };
  const auto cost_of = [&](const std::vector<const Trial*>& trials) {
    double cost = 0.0;
    for (const Trial* trial : trials) cost += io::cost_of(trial->settings, plan.encoder, 1);
    return cost;
  };
  const auto has_outputs = [&](const auto& own) { return !journal.outputs_of(own.first).values.empty(); };
  io::TrialWatch watch{[&] {
                         return is_stopped(run) || (limit.is_past(kSearchShare) &&
                                                    std::ranges::any_of(journal.results(), has_outputs));
                       },
                       [&](const Trial& trial, io::TrialResult result) {
                         const Trial ended = io::scored(trial, result);
                         journal.add(trial.number, std::move(result));
                         if (run.on_trial) run.on_trial(ended);
                       }};
  const double total = cost_of(lacking(0, plan.stages.back()));
  double done = 0.0;
  std::int64_t due = 0;
  for (const std::int64_t end : plan.stages) {
    // All ranks have the same results here, and so decide alike.
    if (due > 0 && (!lacking(0, due).empty() || !longer_pays(plan, journal, due))) break;
    const std::vector<const Trial*> trials = lacking(std::exchange(due, end), end);
    const double cost = cost_of(trials);
    if (run.on_progress)
      watch.on_progress = [&](double own) { run.on_progress((done + own * cost) / total); };
    const std::string note =
        io::cross_validate(io::share_of(trials, plan, run.rank, ranks), data, plan, run, watch).note;
    if (!note.empty() && std::ranges::count(sweep.notes, note) == 0) sweep.notes.push_back(note);
    journal.share();
    done += cost;
  }
  return due;
}

/// The picks' out-of-fold answers. Those that another rank or run had are computed again. Empty after a stop.
Answers answers_of(const std::vector<io::Pick>& picks, io::Journal& journal, io::FoldData& data,
                   const io::SweepPlan& plan, const SweepRun& run) {
  io::Shares shares;
  for (const io::Pick& pick : picks) shares[pick.trial] += 1.0;
  const auto lacks_outputs = [&](const auto& own) { return journal.outputs_of(own.first).values.empty(); };
  std::vector<const Trial*> again;
  for (const auto& own : shares) {
    if (lacks_outputs(own)) again.push_back(&plan.sweep.trials[own.first - 1]);
  }
  io::cross_validate(
      io::share_of(again, plan, 0, 1), data, plan, run,
      {[&] { return is_stopped(run); },
       [&](const Trial& trial, const io::TrialResult& result) { journal.keep_outputs(trial.number, result); },
       [&](double /*done*/) {
         if (run.on_progress) run.on_progress(1.0);
       }});
  std::erase_if(shares, lacks_outputs);
  double total = 0.0;
  for (const auto& [trial, count] : shares) total += count;
  for (auto& [trial, count] : shares) count /= total;
  return io::mixed_answers(shares, plan, journal);
}

void make_model(Sweep& sweep, io::Journal& journal, io::FoldData& data, const io::SweepPlan& plan,
                const SweepRun& run, const TimeLimit& limit) {
  if (std::isnan(sweep.trials[0].score))
    throw NonFiniteLoss("every trial diverged; search lower values of --lr", 0);
  std::vector<io::Pick> picks;
  Answers raw;
  if (plan.weighs) {
    const io::Selection selection(plan, journal, std::ranges::max(sweep.trials, {}, &Trial::number).number);
    picks = io::members_for(selection.shares(), plan.members);
    io::Selection::Judged judged = selection.judged();
    raw = std::move(judged.raw);
    sweep.held_out = std::move(judged.calibrated);
    sweep.validation =
        sweep.score.emplace(io::named_score(sweep.held_out, plan.encoder))[parse_metric(sweep.measure)].value;
  } else {
    picks = io::best_of_leaderboard(sweep, plan.members);
    raw = answers_of(picks, journal, data, plan, run);
    sweep.held_out = io::calibrated_answers(raw, raw, plan.encoder, plan.fixed);
  }
  io::refit(sweep, picks, data, plan, run, [&] { return limit.is_past(kRefitShare); });
  if (!sweep.training) return;
  sweep.training->model = calibrated(sweep.training->model, raw, plan.fixed);
  sweep.training->notes = sweep.notes;
  if (sweep.fold_training)
    sweep.fold_training->model = sweep.fold_training->model.with(sweep.training->model.calibration());
}

Sweep run_sweep(const std::function<io::SweepPlan()>& planned, const SweepRun& run, const TimeLimit& limit) {
  if (run.resume && run.out.empty()) throw ValueError("--resume needs --out");
  const bool writes = run.rank == 0 && !run.out.empty();
  const io::OutputLock lock(writes ? run.out : "");
  if (writes) io::remove_needless_copies(run.out);
  const io::SweepPlan plan = planned();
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

  io::FoldData data(plan.table, plan.folds, plan.encoder, run.device);
  sweep.trials.resize(search(sweep, journal, data, plan, run, ranks, limit));
  const std::int64_t ended = take_scores(sweep, journal);
  const bool is_short = ended < std::ssize(sweep.trials);
  sweep.stopped = is_short && (!limit.is_set() || is_stopped(run) || ended == 0);
  if (is_short && !sweep.stopped) {
    sweep.notes.push_back(text("The time limit ended the search after ", ended, " of ", sweep.trials.size(),
                               " trials, so the same command may give another model."));
    std::erase_if(sweep.trials, [](const Trial& trial) { return trial.scores.empty(); });
  }
  rank_trials(sweep);
  if (!sweep.stopped && !plan.weighs)
    sweep.validation = validate_the_choice(sweep, journal, plan.folds.count());
  if (run.rank == 0 && !sweep.stopped) make_model(sweep, journal, data, plan, run, limit);
  if (sweep.training && writes) {
    const TableModel& model = sweep.training->model;
    io::save_in_place_of(kept, run.out, [&] { save(sweep, model, journal, run.out); });
  }

  // No rank lets go of its results until rank 0 has saved them all.
  if (run.all_gather) sweep.stopped = run.all_gather(sweep.stopped ? "stopped" : "saved").at(0) == "stopped";
  if (!sweep.stopped) journal.remove();
  return sweep;
}

}  // namespace

Sweep sweep_table(const Table& table, const TableSettings& fixed, const SweepSettings& settings,
                  const SweepRun& run) {
  return run_sweep([&] { return io::plan_sweep(table, fixed, settings, run); }, run, TimeLimit(std::nullopt));
}

Sweep auto_table(const Table& table, const TableSettings& fixed, const AutoSettings& settings,
                 const SweepRun& run) {
  return run_sweep([&] { return io::plan_auto(table, fixed, settings, run); }, run,
                   TimeLimit(settings.time_limit));
}

}  // namespace hl
