// A training step, layer by layer, on memory that is planned once. The eager executor runs this as it is; the
// graph executor records it.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "hotloop/dataset.hpp"
#include "train/training_state.hpp"

namespace hl {

class LayerPlan {
 public:
  /// With `branches`, a small model's work that the next layer does not need goes to side streams. That pays
  /// in a graph, where forking and joining cost the host nothing.
  LayerPlan(const TrainingState& state, bool branches);

  /// The most rows that a batch may have.
  [[nodiscard]] std::int64_t capacity() const { return capacity_; }
  /// Raises the capacity to `rows`, which moves the buffers.
  void reserve(std::int64_t rows);
  void load_weights() const;

  /// Copies the batch at the state's position into the plan's buffers.
  void gather(const Dataset& data, const math::Batching& batching, std::int64_t rows) const;
  /// Forward, loss, backward and update, on the gathered batch.
  void learn(const math::Batching& batching, std::int64_t rows) const;
  void predict(const Dataset& data, const Tensor& outputs) const;

 private:
  /// A layer, or a Linear together with the activation after it.
  struct Stage {
    const Layer* layer;
    bool is_linear;
    std::optional<AnyActivation> activation;
    std::int64_t width;  ///< Of its output.
    DType dtype;         ///< Likewise. A final Linear writes fp32, so that the loss loses nothing.
    LayerContext context;
  };

  /// What a forward pass leaves behind.
  struct Activations {
    std::vector<Tensor> values;  ///< The input, then each stage's output.
    std::vector<Tensor> sums;    ///< By stage: what its activation was applied to, where that is kept.
    Tensor outputs;              ///< The last value, in fp32.
  };

  struct SideLane {
    Stream stream;
    Tensor scratch;
  };

  using Allocate = Tensor (*)(Shape, DType, Device);
  [[nodiscard]] Activations allocate_activations(std::int64_t rows, Allocate allocate) const;
  void forward(const Activations& activations, std::int64_t rows) const;
  void backward(std::size_t index, std::int64_t rows) const;
  /// Queues `work` after all that is queued now: on a side lane if there are any.
  void branch(std::size_t lane, const std::function<void()>& work) const;

  const TrainingState& state_;
  const Settings& settings_;
  bool branches_;
  Tensor gradients_;  ///< Flat, like the weights.
  Tensor rounded_;    ///< The weights in bf16, if products read that.
  std::vector<Stage> stages_;
  std::size_t first_trained_ = 0;  ///< No gradient is needed before this stage.

  std::int64_t capacity_ = 0;
  Activations activations_;
  std::vector<Tensor> deltas_;  ///< By stage: the gradient of its output.
  Tensor targets_;
  Tensor row_losses_;
  Tensor scratch_;
  std::vector<SideLane> side_lanes_;
};

}  // namespace hl
