// The bookkeeping of training. It lives in the memory of the training device, so that a step needs nothing
// from the host and can be replayed from a CUDA graph.
#pragma once

#include "math/optimizers.hpp"
#include "math/shuffle.hpp"

namespace hl::math {

/// How many updates and epochs are done, and which batch of the epoch comes next.
struct Position {
  i64 step;
  i64 epoch;
  i64 batch;
};

/// How rows are dealt into batches.
struct Batching {
  i64 rows;
  i64 batch;
  i64 batches_per_epoch;  ///< 0 for a lone batch from the caller, which belongs to no epoch.
  bool shuffled;
  u64 seed;
  Shuffle shuffle;
  /// If not 0, the host has dealt the rows already: the data set is a ring of this many batches, a power of
  /// two.
  i64 window = 0;
  /// If not null, the `rows` rows are those of the data set that it names.
  const i32* list = nullptr;

  [[nodiscard]] HL_FUNCTION i64 first_row(Position at) const {
    return batches_per_epoch == 0 ? 0 : at.batch * batch;
  }
  /// The last batch of an epoch takes the rest, which is usually less than the others but may be more.
  [[nodiscard]] HL_FUNCTION i64 rows_in_batch(Position at) const {
    return at.batch + 1 == batches_per_epoch ? rows - first_row(at) : batch;
  }
  [[nodiscard]] HL_FUNCTION i64 rows_in_last_batch() const {
    return rows_in_batch({0, 0, batches_per_epoch - 1});
  }
  [[nodiscard]] HL_FUNCTION i64 most_rows() const { return larger(batch, rows_in_last_batch()); }

  /// The row of the data set that becomes row `row` of the batch.
  [[nodiscard]] HL_FUNCTION i64 source_row(Position at, i64 row) const {
    if (window > 0) return (at.step & (window - 1)) * most_rows() + row;
    i64 position = first_row(at) + row;
    if (shuffled) position = shuffle.at(position, derive_seed(seed, static_cast<u64>(at.epoch)));
    return list == nullptr ? position : list[position];
  }

  [[nodiscard]] HL_FUNCTION Position advanced(Position at, i64 steps) const {
    at.step += steps;
    if (batches_per_epoch == 0) return at;
    at.batch += steps;
    for (; at.batch >= batches_per_epoch; at.batch -= batches_per_epoch) ++at.epoch;
    return at;
  }
};

/// A value as it enters a batch. An infinity becomes NaN: behind a saturating activation it would leave the
/// loss finite and still ruin the weights.
HL_FUNCTION float scaled_input(float value, float scale) { return fmaf(value, scale, value * 0.0F); }

/// What the rates depend on, apart from the rule and the schedule.
struct Timetable {
  i64 start;  ///< The steps over which the schedule runs.
  i64 steps;
  i64 warmup;
  float average_rate;
};

/// The rates of the update that follows `step` finished ones.
template <class Rule, class Schedule>
HL_FUNCTION Rates rates_at(i64 step, Timetable timetable, const Rule& rule, const Schedule& schedule) {
  float factor = schedule.factor(step - timetable.start, timetable.steps);
  if (step < timetable.warmup) factor *= static_cast<float>(step + 1) / static_cast<float>(timetable.warmup);
  Rates rates = rule.rates(factor, step + 1);
  rates.average_rate = step == 0 ? 1.0F : timetable.average_rate;
  return rates;
}

enum class Fault : i32 { None, NonFiniteLoss, BadLabel };  // NOLINT(performance-enum-size): read as one word.

struct StepState {
  /// The host reads the state before this many more epochs have ended.
  static constexpr i64 kEpochsKept = 128;

  Position position;
  /// Where the fused steps under way began. They overlap, so `position` is no guide to them.
  Position origin;
  Timetable timetable;
  Rates rates;  ///< Of the step under way.
  float last_loss;

  /// While set, steps change nothing. The host reports and clears it.
  Fault fault;
  i32 halted;  ///< Set by the fused kernel that meets a fault, for the next one to record.
  i64 bad_row;
  i32 bad_label;
  i32* alarm;  ///< Host memory that is set with `fault`, which the host can read without waiting.

  i64 epoch_rows;  ///< Of the data set that `position.batch` refers to.
  double epoch_loss_sum;
  float epoch_losses[kEpochsKept];  ///< By epoch, modulo kEpochsKept.

  /// Counts the step at `at`, whose rows' losses add up to the finite `loss_sum`. The caller reads
  /// `epoch_loss_sum` and passes it as `sum_before`.
  HL_FUNCTION void record_step(const Batching& batching, Position at, double loss_sum, double sum_before) {
    last_loss = static_cast<float>(loss_sum / static_cast<double>(batching.rows_in_batch(at)));
    position = batching.advanced(at, 1);
    if (batching.batches_per_epoch == 0) return;
    epoch_loss_sum = (at.batch == 0 ? 0.0 : sum_before) + loss_sum;
    if (position.batch == 0) {
      epoch_losses[at.epoch % kEpochsKept] =
          static_cast<float>(epoch_loss_sum / static_cast<double>(batching.rows));
    }
  }

  /// Records why a loss was not finite. A label out of range makes it NaN, so the first `labels` rows of the
  /// batch, whose labels `label_of(row)` gives, are searched for one.
  template <class LabelOf>
  HL_FUNCTION void record_fault(i64 labels, i64 classes, LabelOf label_of) {
    fault = Fault::NonFiniteLoss;
    for (i64 row = 0; row < labels && fault != Fault::BadLabel; ++row) {
      bad_row = row;
      bad_label = label_of(row);
      if (bad_label < 0 || bad_label >= classes) fault = Fault::BadLabel;
    }
    *alarm = 1;
  }
};

}  // namespace hl::math
