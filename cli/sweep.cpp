#include "hotloop/sweep.hpp"

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <set>

#include "hotloop/gpu.hpp"
#include "mpi.hpp"
#include "output.hpp"
#include "training.hpp"

namespace hl::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kRowsPrinted = 10;

std::string spelled(double score) { return text(std::showpoint, std::setprecision(4), score); }

/// Prints the first trial that ends, and otherwise a line now and then: every second at first, and later less
/// often.
class ProgressPrinter {
 public:
  /// `is_bound` says that the search may end before all its trials have run.
  ProgressPrinter(std::string label, bool is_bound) : label_(std::move(label)), is_bound_(is_bound) {}

  void start(const Sweep& sweep, std::optional<double> time_limit) {
    time_limit_ = time_limit.value_or(HUGE_VAL);
    measure_ = sweep.measure;
    higher_is_better_ = sweep.higher_is_better();
    start_ = Clock::now();
  }
  void count(const Trial& trial) {
    best_ = higher_is_better_ ? std::fmax(best_, trial.score) : std::fmin(best_, trial.score);
    if (++ended_ == 1) print();
  }
  void advance(double done) {
    done_ = done;
    if (seconds() >= next_) print();
  }

 private:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  void print() {
    next_ = seconds() + std::clamp(seconds() / 10, 1.0, 30.0);
    std::string line =
        text(label_, static_cast<int>(100 * done_), " %: ", counted(ended_, "trial"), " ended");
    if (!std::isnan(best_)) line += text(", best ", measure_, " ", spelled(best_));
    if (done_ >= 0.05 && done_ < 1 && seconds() < time_limit_) {
      const double left = std::min(seconds() * (1 - done_) / done_, time_limit_ - seconds());
      line += text(is_bound_ ? ", at most about " : ", about ", std::llround(left), " s left");
    }
    std::cerr << line + '\n';
  }

  std::string label_;
  bool is_bound_;
  std::string measure_;
  bool higher_is_better_ = false;
  Clock::time_point start_;
  double time_limit_ = HUGE_VAL;
  double next_ = 1.0;
  double done_ = 0.0;
  double best_ = NAN;
  std::size_t ended_ = 0;
};

/// The ranks of a machine take its GPUs in turn, unless one is named.
Device device_for(const std::string& name, bool quiet, const Mpi* mpi) {
  const Device device = device_named(name, quiet);
  if (mpi == nullptr || device.is_cpu() || name.starts_with("cuda:")) return device;
  return Device::cuda(gpu::census().usable[mpi->local_rank() % Device::gpu_count()]);
}

void print_leaderboard(const Sweep& sweep) {
  std::vector<std::vector<std::string>> rows{{"rank", "trial", sweep.measure, "deviation"}};
  rows[0].insert(rows[0].end(), sweep.searched.begin(), sweep.searched.end());
  for (const Trial& trial : std::span(sweep.trials).first(std::min(sweep.trials.size(), kRowsPrinted))) {
    const bool diverged = std::isnan(trial.score);
    rows.push_back({text(rows.size()), text(trial.number), diverged ? "diverged" : spelled(trial.score),
                    diverged ? "" : text(std::setprecision(2), trial.deviation)});
    rows.back().insert(rows.back().end(), trial.values.begin(), trial.values.end());
  }
  print_aligned(rows);
  if (sweep.trials.size() <= kRowsPrinted) return;
  const auto diverged =
      std::ranges::count_if(sweep.trials, [](const Trial& trial) { return std::isnan(trial.score); });
  std::cout << "(" << sweep.trials.size() << " trials"
            << (diverged > 0 ? text(", of which ", diverged, " diverged") : "") << "; --json lists all)\n";
}

Json leaderboard_of(const Sweep& sweep) {
  Json entries = Json::array();
  for (const Trial& trial : sweep.trials) {
    entries.push_back({{"rank", entries.size() + 1},
                       {"trial", trial.number},
                       {"score", trial.score},
                       {"deviation", trial.deviation},
                       {"scores", trial.scores},
                       {"loss", trial.loss},
                       {"diverged", std::isnan(trial.score)},
                       {"settings", Json::parse(to_json(trial.settings))}});
  }
  return entries;
}

void print_result(const Sweep& sweep, const TableTraining& training, const std::optional<Table>& test,
                  const Arguments& arguments) {
  std::optional<Score> score;
  if (test) score = training.model.evaluate(*test, {.device = training.device});
  if (arguments.json) {
    const std::string measure = sweep.measure == "loss" ? "loss" : key_of(parse_metric(sweep.measure));
    Json result{{"model", arguments.out},
                {"task", to_string(training.settings.task)},
                {"rows", training.training_rows.size()},
                {"folds", sweep.trials[0].scores.size()},
                {"trials", sweep.trials.size()},
                {"resumed", sweep.resumed},
                {"device", to_string(training.device)},
                {"executor", to_string(training.executor)},
                {"precision", to_string(training.precision)},
                {"measure", measure},
                {"validation", {{"rows", sweep.validation_rows}, {measure, sweep.validation}}},
                {"searched", sweep.searched},
                {"chosen", sweep.chosen},
                {"leaderboard", leaderboard_of(sweep)}};
    if (sweep.score) result["validation"] = json_of(*sweep.score);
    if (sweep.score) result["weights"] = training.model.weights();
    if (score) result["test"] = json_of(*score);
    return print_json(result);
  }
  print_leaderboard(sweep);
  if (sweep.score) {
    std::cout << "saved " << printable(arguments.out) << ": " << counted(sweep.chosen.size(), "network")
              << " from " << counted(std::set(sweep.chosen.begin(), sweep.chosen.end()).size(), "trial")
              << ", trained anew on " << training.training_rows.size()
              << " rows\nout of fold: " << words_for(*sweep.score) << '\n';
    if (score) std::cout << "test: " << words_for(*score) << '\n';
    return;
  }
  std::cout << "saved " << printable(arguments.out)
            << (sweep.chosen.size() > 1 ? ": an ensemble of trials" : ": trial");
  for (const std::int64_t number : sweep.chosen) std::cout << ' ' << number;
  std::cout << ", trained anew on " << training.training_rows.size() << " rows; expect " << sweep.measure
            << ' ' << spelled(sweep.validation) << " on new rows\n";
  if (score) std::cout << "test: " << words_for(*score) << '\n';
}

int sweep_as(const Mpi* mpi, const Arguments& arguments, bool is_auto) {
  const Clock::time_point begun = Clock::now();
  SweepRun run{.device = device_for(arguments.device, arguments.quiet, mpi),
               .executor = arguments.executor,
               .precision = arguments.precision.value_or(Precision::Auto),
               .out = arguments.out,
               .resume = arguments.resume,
               .memory_budget = arguments.memory_budget,
               .stop = &stop_flag(),
               .explain = !arguments.report.empty() && arguments.test.empty()};
  if (mpi != nullptr) {
    run.rank = mpi->rank();
    run.all_gather = [mpi](const std::string& message) { return mpi->all_gather(message); };
  }
  const bool leads = run.rank == 0;
  check_outputs({{"--out", arguments.out},
                 {"the journal", arguments.out + ".trials"},
                 {"--report", leads ? arguments.report : ""}},
                {{"the input", arguments.data},
                 {"the test file", arguments.test},
                 {"the validation file", arguments.validation_file}});
  const Table table = read_table(arguments.data, arguments.reading);

  std::optional<Table> test;
  std::size_t notes_printed = 0;
  ProgressPrinter progress(mpi != nullptr ? text("rank ", run.rank, " (", to_string(run.device), "), ") : "",
                           is_auto);
  run.on_start = [&](const Sweep& sweep, const Encoder& encoder) {
    if (leads && !arguments.test.empty()) test = read_test(encoder, table, arguments.reading, arguments);
    stop_on_signals();
    progress.start(sweep, arguments.automatic.time_limit);
    notes_printed = sweep.notes.size();
    if (arguments.quiet || !leads) return;
    print_notes(sweep.notes);
    print_notes({text(is_auto ? "Running up to " : "Running ", std::ssize(sweep.trials) - sweep.resumed,
                      " trials of ", arguments.sweep.folds, " folds (", run.device.name(),
                      mpi != nullptr ? text(", ", mpi->size(), " ranks") : "", ").")});
  };
  if (!arguments.quiet) {
    run.on_trial = [&](const Trial& trial) { progress.count(trial); };
    run.on_progress = [&](double done) { progress.advance(done); };
  }

  const TableSettings settings = settings_for(arguments, table, arguments.reading);
  AutoSettings automatic = arguments.automatic;
  automatic.folds = arguments.sweep.folds;
  // Reading the table counts too.
  if (std::optional<double>& limit = automatic.time_limit; limit && *limit > 0)
    limit = std::max(*limit - std::chrono::duration<double>(Clock::now() - begun).count(), 1e-9);
  const Sweep sweep = is_auto ? auto_table(table, settings, automatic, run)
                              : sweep_table(table, settings, arguments.sweep, run);
  if (!arguments.quiet)
    print_notes({sweep.notes.begin() + static_cast<std::ptrdiff_t>(notes_printed), sweep.notes.end()});
  if (sweep.stopped) {
    if (leads) print_notes({"Interrupted. The trials that ended are kept; add --resume to go on."});
    return interrupted_exit_code();
  }
  if (!sweep.training) return Success;
  print_result(sweep, *sweep.training, test, arguments);
  if (!arguments.report.empty()) write_report(sweep, table, arguments.report, test);
  return Success;
}

int on_each_rank(const Arguments& arguments, bool is_auto) {
  const std::unique_ptr<Mpi> mpi = Mpi::join();
  const int code = sweep_as(mpi.get(), arguments, is_auto);
  if (mpi) mpi->leave();
  return code;
}

}  // namespace

int sweep(const Arguments& arguments) { return on_each_rank(arguments, /*is_auto=*/false); }
int automate(const Arguments& arguments) { return on_each_rank(arguments, /*is_auto=*/true); }

}  // namespace hl::cli
