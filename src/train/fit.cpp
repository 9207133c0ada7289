#include "train/fit.hpp"

#include <algorithm>
#include <chrono>
#include <limits>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"

namespace hl {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kSecondsBetweenLooks = 0.01;
/// Keeps the shuffle's seed apart from those of the parameters, which count up from 0.
constexpr std::uint64_t kShufflePurpose = std::uint64_t{1} << 32U;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

math::Batching batching_for(std::int64_t rows, const Settings& settings, bool shuffled) {
  const std::int64_t batch = std::min(settings.batch, rows);
  return {rows,
          batch,
          math::ceil_div(rows, batch),
          shuffled,
          math::derive_seed(settings.seed, kShufflePurpose),
          math::Shuffle(rows)};
}

}  // namespace

void Pace::observe(std::int64_t steps, double seconds) {
  const double fitting = static_cast<double>(steps) * kSecondsBetweenLooks / std::max(seconds, 1e-6);
  steps_ = static_cast<std::int64_t>(fitting) + 1;
}

FitResult fit(TrainingState& state, Engine& engine, Pace& pace, const Dataset& data,
              const FitOptions& options) {
  const Clock::time_point called = Clock::now();
  const Settings& settings = state.settings();
  const Dataset rows = uploaded_rows("fit", data, state);
  if (rows.rows() == 0) throw DataError("fit: the data set has no rows");
  const math::Batching batching = batching_for(rows.rows(), settings, options.shuffle);
  if (options.epochs < 0 ||
      options.epochs > std::numeric_limits<std::int64_t>::max() / batching.batches_per_epoch) {
    throw ValueError(text("fit: epochs must be a count from 0 up, but is ", options.epochs));
  }
  if (options.epochs == 0) return {};

  math::StepState now = state.read();
  if (now.epoch_rows != batching.rows) now.position.batch = 0;
  now.epoch_rows = batching.rows;
  const std::int64_t total = options.epochs * batching.batches_per_epoch - now.position.batch;
  if (settings.schedule_steps == 0) now.schedule = {now.position.step, total};
  engine.prepare(rows, batching);
  engine.load_weights();
  state.write(now);

  FitResult result{.setup_seconds = seconds_since(called)};
  Clock::time_point reported = Clock::now();
  while (result.steps < total) {
    result.stopped = options.stop != nullptr && options.stop->load();
    if (result.stopped) break;

    const math::Position from = now.position;
    const std::int64_t epochs_ahead = options.on_epoch ? 1 : math::StepState::kEpochsKept;
    const std::int64_t steps = std::min<std::int64_t>(
        {pace.steps(), total - result.steps, epochs_ahead * batching.batches_per_epoch - from.batch});
    const Clock::time_point queued = Clock::now();
    engine.train(rows, batching, from.batch, steps);
    now = state.read();
    const double seconds = seconds_since(queued);
    pace.observe(steps, seconds);
    result.seconds += seconds;
    result.steps += steps;

    const bool reports =
        options.on_progress && (result.steps == total || seconds_since(reported) >= kSecondsBetweenLooks / 2);
    if (reports) {
      options.on_progress({result.steps, total, now.last_loss});
      reported = Clock::now();
    }
    for (std::int64_t epoch = from.epoch; epoch < now.position.epoch; ++epoch) {
      result.epochs.push_back({epoch + 1, now.epoch_losses[epoch % math::StepState::kEpochsKept]});
      if (options.on_epoch) options.on_epoch(result.epochs.back());
    }
    if (reports || options.on_epoch) engine.load_weights();  // A callback may have edited them.
  }
  return result;
}

}  // namespace hl
