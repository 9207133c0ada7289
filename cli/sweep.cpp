#include "hotloop/sweep.hpp"

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>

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
  explicit ProgressPrinter(std::string label) : label_(std::move(label)) {}

  void start(const Sweep& sweep) {
    measure_ = sweep.measure;
    start_ = Clock::now();
  }
  void count(const Trial& trial) {
    best_ = measure_ == "accuracy" ? std::fmax(best_, trial.score) : std::fmin(best_, trial.score);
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
    std::string line = text(label_, static_cast<int>(100 * done_), " %: ", ended_,
                            ended_ == 1 ? " trial" : " trials", " ended");
    if (!std::isnan(best_)) line += text(", best ", measure_, " ", spelled(best_));
    if (done_ >= 0.05) line += text(", about ", std::llround(seconds() * (1 - done_) / done_), " s left");
    std::cerr << line + '\n';
  }

  std::string label_;
  std::string measure_;
  Clock::time_point start_;
  double next_ = 1.0;
  double done_ = 0.0;
  double best_ = NAN;
  std::int64_t ended_ = 0;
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
    Json result{{"model", arguments.out},
                {"task", to_string(training.settings.task)},
                {"rows", training.training_rows.size()},
                {"folds", sweep.trials[0].scores.size()},
                {"trials", sweep.trials.size()},
                {"resumed", sweep.resumed},
                {"device", to_string(training.device)},
                {"executor", to_string(training.executor)},
                {"precision", to_string(training.precision)},
                {"measure", sweep.measure},
                {"validation", {{"rows", training.training_rows.size()}, {sweep.measure, sweep.validation}}},
                {"searched", sweep.searched},
                {"chosen", sweep.chosen},
                {"leaderboard", leaderboard_of(sweep)}};
    if (score) result["test"] = json_of(*score);
    return print_json(result);
  }
  print_leaderboard(sweep);
  std::cout << "saved " << printable(arguments.out)
            << (sweep.chosen.size() > 1 ? ": an ensemble of trials" : ": trial");
  for (const std::int64_t number : sweep.chosen) std::cout << ' ' << number;
  std::cout << ", trained anew on " << training.training_rows.size() << " rows; expect " << sweep.measure
            << ' ' << spelled(sweep.validation) << " on new rows\n";
  if (score) std::cout << "test: " << words_for(*score) << '\n';
}

int sweep_as(const Mpi* mpi, const Arguments& arguments) {
  SweepRun run{.device = device_for(arguments.device, arguments.quiet, mpi),
               .executor = arguments.executor,
               .precision = arguments.precision.value_or(Precision::Auto),
               .out = arguments.out,
               .resume = arguments.resume,
               .memory_budget = arguments.memory_budget,
               .stop = &stop_flag()};
  if (mpi != nullptr) {
    run.rank = mpi->rank();
    run.all_gather = [mpi](const std::string& message) { return mpi->all_gather(message); };
  }
  const bool leads = run.rank == 0;
  check_outputs({{"--out", arguments.out},
                 {"the journal", arguments.out + ".trials"},
                 {"--report", leads ? arguments.report : ""}},
                {{"the input", arguments.data}, {"the test file", arguments.test}});
  const Table table = read_table(arguments.data, arguments.reading);

  std::optional<Table> test;
  std::size_t notes_printed = 0;
  ProgressPrinter progress(mpi != nullptr ? text("rank ", run.rank, " (", to_string(run.device), "), ") : "");
  run.on_start = [&](const Sweep& sweep, const Encoder& encoder) {
    if (leads && !arguments.test.empty()) test = read_test(encoder, table, arguments.reading, arguments);
    stop_on_signals();
    progress.start(sweep);
    notes_printed = sweep.notes.size();
    if (arguments.quiet || !leads) return;
    print_notes(sweep.notes);
    print_notes(
        {text("Running ", std::ssize(sweep.trials) - sweep.resumed, " trials of ", arguments.sweep.folds,
              " folds (", run.device.name(), mpi != nullptr ? text(", ", mpi->size(), " ranks") : "", ").")});
  };
  if (!arguments.quiet) {
    run.on_trial = [&](const Trial& trial) { progress.count(trial); };
    run.on_progress = [&](double done) { progress.advance(done); };
  }

  const Sweep sweep = sweep_table(table, arguments.settings, arguments.sweep, run);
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

}  // namespace

int sweep(const Arguments& arguments) {
  const std::unique_ptr<Mpi> mpi = Mpi::join();
  const int code = sweep_as(mpi.get(), arguments);
  if (mpi) mpi->leave();
  return code;
}

}  // namespace hl::cli
