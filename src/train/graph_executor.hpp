// The graph executor: the eager step, recorded once and replayed.
#pragma once

#include <map>
#include <tuple>

#include "train/executor.hpp"
#include "train/graph_cache.hpp"
#include "train/step_runner.hpp"

namespace hl {

class GraphExecutor final : public AnyExecutor {
 public:
  explicit GraphExecutor(const TrainingState& state)
      : device_(state.settings().device),
        longest_run_(longest_run(state.settings(), 16)),
        runner_(state, /*branches=*/true) {}

  void load_weights() override { runner_.load_weights(); }
  void prepare(const Dataset& data, const math::Batching& batching) override;
  void train(const Dataset& data, const math::Batching& batching, std::int64_t first,
             std::int64_t steps) override;
  void step(const Dataset& batch) override;
  Tensor backward(const Dataset& batch, bool input_gradient) override;
  void predict(const Dataset& data, const Tensor& outputs) override { runner_.predict(data, outputs); }

 private:
  void reserve(StepKind kind, std::int64_t rows);
  void run_alone(StepKind kind, const Dataset& batch, bool updates);

  Device device_;
  std::int64_t longest_run_;
  StepRunner runner_;
  // A product's shape is frozen in a graph, so graphs are kept by the rows in their batch.
  DataKey recorded_on_;
  std::map<std::int64_t, StepGraphs> epoch_graphs_;
  /// Also by their kind, and by whether they update. These lack the gather, whose source changes.
  std::map<std::tuple<std::int64_t, StepKind, bool>, gpu::Graph> lone_graphs_;
};

}  // namespace hl
