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

/// Parameters that share a learning rate and a weight decay.
struct Group {
  float lr;
  float weight_decay;
};
constexpr int kMaxGroups = 16;

/// What a step does to a parameter.
struct Treatment {
  /// In the flat buffers, a parameter starts at a multiple of this many elements. Even its bf16 copy then
  /// starts on the 256 bytes that cuBLAS likes.
  static constexpr i64 kBlock = 128;

  enum Kind : u8 {
    None,
    Elementwise,  ///< The rule follows its gradient.
    Whole,        ///< A TensorOptimizer does.
    Tracked,      ///< What stands for its gradient is its next value.
  };
  Kind kind;
  u8 group;
  /// The rule leaves an element and its state alone while the element's gradient is zero.
  bool is_sparse = false;

  bool operator==(const Treatment&) const = default;
  [[nodiscard]] HL_FUNCTION bool is_trained() const { return kind == Elementwise || kind == Whole; }
};

/// The schedule's factor on the rate of the update that follows `step` finished ones.
template <class Schedule>
HL_FUNCTION float rate_factor(i64 step, Timetable timetable, const Schedule& schedule) {
  const float factor = schedule.factor(step - timetable.start, timetable.steps);
  if (step >= timetable.warmup) return factor;
  return factor * (static_cast<float>(step + 1) / static_cast<float>(timetable.warmup));
}

/// A group's rates in that update.
template <class Rule>
HL_FUNCTION Rates rates_at(i64 step, Timetable timetable, float factor, Group group, const Rule& rule) {
  Rates rates = rule.rates(group.lr * factor, group.weight_decay, step + 1);
  rates.average_rate = step == 0 ? 1.0F : timetable.average_rate;
  return rates;
}

// NOLINTNEXTLINE(performance-enum-size): read as one word.
enum class Fault : i32 { None, NonFiniteLoss, NonFiniteGradient, BadLabel };

struct StepState {
  /// The host reads the state before this many more epochs have ended.
  static constexpr i64 kEpochsKept = 128;

  Position position;
  /// The forward passes made in training, from which a layer's noise follows. A step makes one.
  i64 passes;
  // Where the fused steps under way began. They overlap, so the two above are no guide to them.
  Position origin;
  i64 origin_passes;
  Timetable timetable;
  Group groups[kMaxGroups];

  // Of the step under way.
  double loss_sum;       ///< Over the rows of its batch.
  float gradient_scale;  ///< From the rows' weights, and from clipping.
  float rate_factor;
  Rates rates[kMaxGroups];
  float last_loss;

  /// While set, steps change nothing. The host reports and clears it.
  Fault fault;
  i32 halted;  ///< What the fused kernels look at. One that meets a fault sets it, for the next to record.
  i64 bad_row;
  i32 bad_label;
  i32* alarm;  ///< Host memory that is set with `fault`, which the host can read without waiting.

  i64 epoch_rows;  ///< Of the data set that `position.batch` refers to.
  double epoch_loss_sum;
  float epoch_losses[kEpochsKept];  ///< By epoch, modulo kEpochsKept.

  static constexpr int kSignals = 16;
  u32 signals[kSignals];  ///< Counts by which one fused kernel tells the next how far it has come.

  // A step is a pass and an update. The caller reads `passes` and `epoch_loss_sum`, and hands them in.

  /// Counts the pass on the batch at `at`, whose rows' losses add up to the finite `sum`.
  HL_FUNCTION void count_pass(const Batching& batching, Position at, double sum, i64 passes_before) {
    last_loss = static_cast<float>(sum / static_cast<double>(batching.rows_in_batch(at)));
    loss_sum = sum;
    passes = passes_before + 1;
  }

  HL_FUNCTION void count_update(const Batching& batching, Position at, double sum, double sum_before) {
    position = batching.advanced(at, 1);
    if (batching.batches_per_epoch == 0) return;
    epoch_loss_sum = (at.batch == 0 ? 0.0 : sum_before) + sum;
    if (position.batch == 0) {
      epoch_losses[at.epoch % kEpochsKept] =
          static_cast<float>(epoch_loss_sum / static_cast<double>(batching.rows));
    }
  }

  HL_FUNCTION void raise(Fault cause) {
    fault = cause;
    halted = 1;
    *alarm = 1;
  }

  /// Records why a loss was not finite. A label out of range makes it NaN, so the first `labels` rows of the
  /// batch, whose labels `label_of(row)` gives, are searched for one.
  template <class LabelOf>
  HL_FUNCTION void record_fault(i64 labels, i64 classes, LabelOf label_of) {
    for (i64 row = 0; row < labels; ++row) {
      bad_row = row;
      bad_label = label_of(row);
      if (bad_label < 0 || bad_label >= classes) return raise(Fault::BadLabel);
    }
    raise(Fault::NonFiniteLoss);
  }
};

}  // namespace hl::math
