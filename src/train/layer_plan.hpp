// A training step, layer by layer, on memory that is planned once. The eager executor runs this as it is; the
// graph executor records it.
#pragma once

#include <functional>
#include <vector>

#include "hotloop/dataset.hpp"
#include "train/stages.hpp"

namespace hl {

class LayerPlan {
 public:
  /// With `branches`, a small step's work that the next layer does not need goes to side streams. That pays
  /// in a graph, where forking and joining cost the host nothing; `learn` may then only be recorded, not run.
  LayerPlan(const TrainingState& state, bool branches);

  /// The most rows that a batch may have.
  [[nodiscard]] std::int64_t capacity() const { return capacity_; }
  /// Raises the capacity to `rows`, which moves the buffers.
  void reserve(std::int64_t rows);
  void load_weights() const;

  /// Copies the batch at the state's position into the plan's buffers. `after_learn` promises that nothing
  /// has been queued since `learn`.
  void gather(const Dataset& data, const math::Batching& batching, std::int64_t rows,
              bool after_learn = false) const;
  /// Forward, loss, backward and update, on the gathered batch.
  void learn(const math::Batching& batching, std::int64_t rows, bool has_weights);
  void predict(const Dataset& data, const Tensor& outputs) const;

 private:
  struct SideLane {
    Stream stream;
    Tensor scratch;
  };

  [[nodiscard]] bool in_slabs() const { return !gradients_.defined(); }
  [[nodiscard]] bool head_fits() const;
  /// Through the first `count` stages.
  void forward(const PassMemory& pass, std::size_t count, bool training) const;
  void backward(const PassMemory& pass, std::size_t index);
  /// Makes and applies a Linear's weight gradient a slab at a time, then applies the stage's other gradients.
  void update_in_slabs(const PassMemory& pass, std::size_t index) const;
  void clip() const;
  /// Applies gradients to the flat parameters from `offset` on.
  void update(const Tensor& gradients, std::int64_t offset, Role role) const;
  /// Queues `work` after all that is queued now: on a side lane if there are any.
  void branch(const std::function<void()>& work);

  const TrainingState& state_;
  const Settings& settings_;
  bool branches_;
  Tensor rounded_;    ///< The weights in bf16, if products read that.
  Tensor gradients_;  ///< Flat, like the weights; none for a large model.
  Tensor lengths_;    ///< Of pieces of the gradient, for clipping.
  std::vector<Stage> stages_;

  std::int64_t capacity_ = 0;
  bool fused_head_ = false;  ///< One kernel serves the last layer, the loss and the way back from them.
  PassMemory memory_;
  Tensor scratch_;
  std::vector<SideLane> side_lanes_;
  // In the step under way.
  bool used_head_ = false;
  std::size_t forks_ = 0;
};

}  // namespace hl
