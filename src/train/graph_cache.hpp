// Runs of steps as CUDA graphs. A launch costs the host a few microseconds however long the run, so any
// number of steps is made up from graphs of 1, 4, 16, ... steps.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "hotloop/dataset.hpp"
#include "math/step_state.hpp"
#include "tensor/gpu.hpp"

namespace hl {

class StepGraphs {
 public:
  /// `enqueue(n)` queues n steps. It is recorded for each length up to `longest`.
  StepGraphs(Device device, std::int64_t longest, const std::function<void(std::int64_t)>& enqueue);
  void launch(std::int64_t steps) const;

 private:
  struct Run {
    std::int64_t steps;
    gpu::Graph graph;
  };
  Device device_;
  std::vector<Run> runs_;  ///< Longest first.
};

/// All that a graph freezes of the data it was recorded on.
class DataKey {
 public:
  DataKey() = default;
  DataKey(const Dataset& data, const math::Batching& batching);
  bool operator==(const DataKey&) const = default;

 private:
  std::vector<std::int64_t> words_;
};

}  // namespace hl
