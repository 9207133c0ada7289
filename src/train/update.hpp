// The second half of a step, from gradients in flat buffers. Every call queues work on the current stream,
// and may be recorded in a graph.
#pragma once

#include "kernels/jobs.hpp"
#include "train/training_state.hpp"

namespace hl {

class Updater {
 public:
  /// Updates also write the weights to `rounded`, if that is defined.
  explicit Updater(const TrainingState& state, Tensor rounded = {});

  /// Adds up a batch's losses, and counts the pass or the whole step. `targets` are searched for a bad label
  /// if the loss is not finite. `row_weights` may be undefined.
  void record(Record::Kind kind, const math::Batching& batching, const Tensor& row_losses,
              const Tensor& row_weights, const Tensor& targets, const PartialGradients& gradients = {}) const;

  // These two take the gradients of the flat parameters from `offset` on.

  /// Applies them, in a step that has been recorded.
  void update(const Tensor& gradients, std::int64_t offset) const;
  /// Adds them to the state's, which must have been made.
  void collect(const Tensor& gradients, std::int64_t offset) const;

  // These two take all the gradients, check and clip them, count the update and apply it.

  /// Of the pass that has just been recorded.
  void finish_step(const math::Batching& batching, const Tensor& gradients) const;
  /// The state's, which it clears.
  void apply_collected(const math::Batching& batching, float scale) const;

 private:
  [[nodiscard]] Record record_of(Record::Kind kind, const math::Batching& batching) const;
  [[nodiscard]] rows::FlatParameters flat(const Tensor& gradients, std::int64_t offset) const;
  void update_all(const Record& record, const Tensor& gradients) const;
  void follow_tensor_rule(const Record& record, const Tensor& gradients) const;
  /// `numbers` are those of rows::DescribeUpdate.
  [[nodiscard]] ParameterUpdate copy_for_rule(std::size_t index, const Tensor& gradients,
                                              const Tensor& numbers) const;

  const TrainingState& state_;
  const Settings& settings_;
  Tensor rounded_;
  Tensor lengths_;  ///< Of the gradient's blocks, squared.
  Tensor scratch_;  ///< For a TensorOptimizer's products.
};

}  // namespace hl
