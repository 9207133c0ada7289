// A training step, node by node, on memory that is planned once. The eager executor runs this as it is; the
// graph executor records it.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "hotloop/dataset.hpp"
#include "train/evaluate.hpp"
#include "train/update.hpp"

namespace hl {

/// What a step's graph depends on, apart from the trainer.
struct StepKind {
  bool has_weights = false;
  bool input_gradient = false;

  auto operator<=>(const StepKind&) const = default;
};

class StepRunner {
 public:
  /// With `branches`, a small step's work that the next layer does not need goes to side streams. That pays
  /// in a graph, where forking and joining cost the host nothing; `run` may then only be recorded.
  StepRunner(const TrainingState& state, bool branches);

  /// The most rows that a batch may have.
  [[nodiscard]] std::int64_t capacity() const { return capacity_; }
  /// Plans that kind of step. Raising the capacity to `rows` moves the buffers, and forgets the other kinds.
  void prepare(StepKind kind, std::int64_t rows);
  void load_weights() const;

  // These take a kind that has been prepared.

  /// Copies the batch at the state's position into the plan's buffers. `after_update` promises that nothing
  /// has been queued since `run`.
  void gather(StepKind kind, const Dataset& data, const math::Batching& batching, std::int64_t rows,
              bool after_update = false);
  /// Forward, loss and backward on the gathered batch. Then it `updates`, or adds to the state's gradients.
  void run(StepKind kind, const math::Batching& batching, std::int64_t rows, bool updates);
  /// Of the latest `run`; undefined unless the kind has one.
  [[nodiscard]] Tensor input_gradient(StepKind kind, const Dataset& batch);

  void predict(const Dataset& data, const Tensor& outputs) { forward_.run(data, outputs); }

 private:
  struct Plan {
    graph::Graph graph;
    graph::Value targets = 0, sample_weights = 0, row_losses = 0, row_weights = 0, input_gradient = 0;
    std::map<graph::Value, std::int64_t> offsets{};  ///< Of the parameters' gradients in the flat buffers.
    graph::Frame frame{};
    std::int64_t rows = 0;  ///< Of the latest batch.
    graph::Frame batch{};   ///< The frame, cut to those.

    const graph::Frame& on(std::int64_t count);
  };
  struct SideLane {
    Stream stream;
    Tensor scratch;
  };

  [[nodiscard]] bool in_slabs() const { return !gradients_.defined(); }
  [[nodiscard]] Plan plan(StepKind kind) const;
  /// Runs a node, and applies or collects its gradients at once. A product's are made a slab at a time.
  void run_in_slabs(const Plan& plan, const graph::Node& node, bool updates) const;
  void consume(const Tensor& gradients, std::int64_t offset, bool updates) const;
  /// Queues `work` after all that is queued now: on a side lane if there are any.
  void branch(const std::function<void()>& work);

  const TrainingState& state_;
  const Settings& settings_;
  bool branches_;
  Tensor rounded_;    ///< The weights in bf16, if products read that.
  Tensor gradients_;  ///< Flat, like the weights; none for a large model.
  Updater updater_;
  ForwardPass forward_;

  std::int64_t capacity_ = 0;
  bool is_small_ = false;
  std::map<StepKind, Plan> plans_;
  Tensor scratch_;
  std::vector<SideLane> side_lanes_;
  std::size_t forks_ = 0;  ///< In the step under way.
};

}  // namespace hl
