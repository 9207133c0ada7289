#include "train/fit.hpp"

#include <algorithm>
#include <chrono>
#include <limits>

#include "hotloop/error.hpp"
#include "hotloop/poll.hpp"
#include "layers/lower.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"
#include "train/feed.hpp"
#include "train/validator.hpp"

namespace hl {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kSecondsBetweenLooks = 0.01;
/// Keeps the shuffle's seed apart from those of the parameters, which count up from 0.
constexpr std::uint64_t kShufflePurpose = std::uint64_t{1} << 32U;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

math::Batching batching_for(const Dataset& data, const Tensor& list, const ModelStorage& model,
                            const Settings& settings, bool shuffled) {
  const std::int64_t rows = list.defined() ? list.numel() : data.rows();
  const std::int64_t batch = std::min(settings.batch, rows);
  // Too few rows left over join the batch before.
  const bool has_rest = rows % batch >= fewest_rows_of(model.layers);
  return {.rows = rows,
          .batch = batch,
          .batches_per_epoch = rows / batch + (has_rest ? 1 : 0),
          .shuffled = shuffled,
          .seed = math::derive_seed(settings.seed, kShufflePurpose),
          .shuffle = math::Shuffle(rows),
          .list = list.defined() ? list.data<std::int32_t>() : nullptr};
}

void Pace::observe(std::int64_t rows, double seconds) {
  const double fitting = static_cast<double>(rows) * kSecondsBetweenLooks / std::max(seconds, 1e-6);
  rows_ = static_cast<std::int64_t>(fitting);
}

FitResult fit(TrainingState& state, AnyExecutor& executor, Pace& pace, const Dataset& data,
              const FitOptions& options, const Tensor& list) {
  const Clock::time_point called = Clock::now();
  const Settings& settings = state.settings();
  const Dataset rows = verified_rows("fit", data, state);
  if (rows.rows() == 0) throw DataError("fit: the data set has no rows");
  require_trainable_rows("fit: the data set", rows.rows(), state.model().layers);
  const float input_scale = scale_after(rows, state.handle().input_scale());
  Validator validator(state, executor, options, input_scale);
  const math::Batching batching = batching_for(rows, list, state.model(), settings, options.shuffle);
  if (options.epochs < 0 ||
      options.epochs > std::numeric_limits<std::int64_t>::max() / batching.batches_per_epoch) {
    throw ValueError(text("fit: epochs must be a count from 0 up, but is ", options.epochs));
  }
  if (options.epochs == 0) return {};

  math::StepState now = state.read();
  if (now.epoch_rows != batching.rows) now.position.batch = 0;
  now.epoch_rows = batching.rows;
  now.position.batch = std::min(now.position.batch, batching.batches_per_epoch);
  const std::int64_t total = options.epochs * batching.batches_per_epoch - now.position.batch;
  Feed feed(rows, batching, settings.device, options.data_budget);
  if (!feed.is_streaming()) validator.upload();
  feed.prepare(executor);
  if (state.progress.goal - now.position.step == total) {
    validator.judge_best_again();
  } else {
    state.progress = {now.position.step + total};
    if (settings.schedule_steps == 0) {
      now.timetable.start = now.position.step;
      now.timetable.steps = total;
    }
  }
  // An epoch whose validation was cut short stands past its last batch.
  const bool awaits_validation = now.position.batch == batching.batches_per_epoch;
  if (awaits_validation) {
    now.epoch_losses[now.position.epoch % math::StepState::kEpochsKept] =
        static_cast<float>(now.epoch_loss_sum / static_cast<double>(batching.rows));
    now.position = {now.position.step, now.position.epoch + 1, 0};
  }
  executor.load_weights();
  state.write(now);
  ModelStorage::of(state.handle()).input_scale() = input_scale;

  FitResult result{.setup_seconds = seconds_since(called)};
  bool has_run_out = false;
  const auto end_epoch = [&](std::int64_t index) {
    Epoch epoch{index + 1, now.epoch_losses[index % math::StepState::kEpochsKept]};
    try {
      validator.validate(epoch);
    } catch (const Interrupted&) {
      now.position = {now.position.step, index, batching.batches_per_epoch};
      state.write(now);
      result.stopped = true;
      return;
    }
    result.epochs.push_back(epoch);
    has_run_out = validator.has_run_out(epoch);
    if (options.on_epoch) options.on_epoch(epoch);
    state.recall_model();  // The callback may have used another model that shares some of it.
  };
  if (awaits_validation) {
    end_epoch(now.position.epoch - 1);
    if (result.stopped) return result;
    executor.load_weights();
  }

  Clock::time_point reported = Clock::now();
  while (result.steps < total && !has_run_out) {
    result.stopped = options.stop != nullptr && options.stop->load();
    if (result.stopped) return result;

    const math::Position from = now.position;
    const std::int64_t epochs_ahead =
        options.on_epoch || validator.is_on() ? 1 : math::StepState::kEpochsKept;
    const std::int64_t steps =
        std::min<std::int64_t>({pace.steps(batching.batch), total - result.steps,
                                epochs_ahead * batching.batches_per_epoch - from.batch});
    const Clock::time_point queued = Clock::now();
    feed.train(executor, from, steps);
    try {
      now = state.read();
    } catch (const NonFiniteLoss&) {
      if (options.patience > 0) validator.finish();
      throw;
    }
    const double seconds = seconds_since(queued);
    pace.observe((now.position.epoch - from.epoch) * batching.rows +
                     (now.position.batch - from.batch) * batching.batch,
                 seconds);
    result.seconds += seconds;
    result.steps += steps;

    const bool reports =
        options.on_progress && (result.steps == total || seconds_since(reported) >= kSecondsBetweenLooks / 2);
    if (reports) {
      options.on_progress({result.steps, total, now.last_loss});
      state.recall_model();
      reported = Clock::now();
    }
    for (std::int64_t epoch = from.epoch; epoch < now.position.epoch; ++epoch) end_epoch(epoch);
    if (result.stopped) return result;
    if (reports || options.on_epoch || validator.is_on()) executor.load_weights();  // They may have changed.
  }
  result.best = validator.finish();
  return result;
}

}  // namespace hl
