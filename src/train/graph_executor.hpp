// The graph executor: the eager step, recorded once and replayed.
#pragma once

#include <map>

#include "train/executor.hpp"
#include "train/graph_cache.hpp"
#include "train/layer_plan.hpp"

namespace hl {

class GraphExecutor final : public AnyExecutor {
 public:
  explicit GraphExecutor(const TrainingState& state)
      : device_(state.settings().device), plan_(state, /*branches=*/true) {}

  void load_weights() override { plan_.load_weights(); }
  void prepare(const Dataset& data, const math::Batching& batching) override;
  void train(const Dataset& data, const math::Batching& batching, std::int64_t first,
             std::int64_t steps) override;
  void step(const Dataset& batch) override;
  void predict(const Dataset& data, const Tensor& outputs) override { plan_.predict(data, outputs); }

 private:
  void reserve(std::int64_t rows);

  Device device_;
  LayerPlan plan_;
  // A product's shape is frozen in a graph, so graphs are kept by the rows in their batch.
  DataKey recorded_on_;
  std::map<std::int64_t, StepGraphs> epoch_graphs_;
  /// Also by whether the rows have weights. These lack the gather, whose source changes.
  std::map<std::pair<std::int64_t, bool>, gpu::Graph> lone_graphs_;
};

}  // namespace hl
