#include "train/graph_executor.hpp"

#include <algorithm>

#include "kernels/ops.hpp"

namespace hl {
namespace {

constexpr std::size_t kMostLoneGraphs = 64;

std::int64_t whole_batches_of(const math::Batching& batching) {
  return batching.batches_per_epoch - (batching.rows_in_last_batch() == batching.batch ? 0 : 1);
}

}  // namespace

void GraphExecutor::reserve(StepKind kind, std::int64_t rows) {
  if (rows > runner_.capacity()) {
    recorded_on_ = {};
    lone_graphs_.clear();
  }
  runner_.prepare(kind, rows);
}

void GraphExecutor::prepare(const Dataset& data, const math::Batching& batching) {
  const StepKind kind{data.weights.defined()};
  reserve(kind, batching.most_rows());
  if (recorded_on_ == DataKey(data, batching)) return;
  recorded_on_ = {};
  epoch_graphs_.clear();
  const auto record = [&](std::int64_t rows, std::int64_t longest) {
    epoch_graphs_.try_emplace(rows, device_, longest, [&](std::int64_t steps) {
      for (std::int64_t i = 0; i < steps; ++i) {
        runner_.gather(kind, data, batching, rows, /*after_update=*/i > 0);
        runner_.run(kind, batching, rows, /*updates=*/true);
      }
    });
  };
  const std::int64_t whole_batches = whole_batches_of(batching);
  if (whole_batches > 0) record(batching.batch, std::min(whole_batches, longest_run_));
  if (whole_batches < batching.batches_per_epoch) record(batching.rows_in_last_batch(), 1);
  recorded_on_ = DataKey(data, batching);
}

void GraphExecutor::train(const Dataset& /*data*/, const math::Batching& batching, std::int64_t first,
                          std::int64_t steps) {
  const std::int64_t whole_batches = whole_batches_of(batching);
  for (math::Position at{0, 0, first}; at.step < steps;) {
    const std::int64_t alike = std::clamp<std::int64_t>(whole_batches - at.batch, 1, steps - at.step);
    epoch_graphs_.at(batching.rows_in_batch(at)).launch(alike);
    at = batching.advanced(at, alike);
  }
}

void GraphExecutor::run_alone(StepKind kind, const Dataset& batch, bool updates) {
  const std::int64_t rows = batch.rows();
  const math::Batching batching = ops::lone_batch(rows);
  reserve(kind, rows);
  const std::tuple key{rows, kind, updates};
  if (lone_graphs_.size() >= kMostLoneGraphs && !lone_graphs_.contains(key)) lone_graphs_.clear();
  const gpu::Graph& graph =
      lone_graphs_.try_emplace(key, device_, [&] { runner_.run(kind, batching, rows, updates); })
          .first->second;
  runner_.gather(kind, batch, batching, rows);
  graph.launch(Stream::current(device_));
}

void GraphExecutor::step(const Dataset& batch) {
  run_alone({batch.weights.defined()}, batch, /*updates=*/true);
}

Tensor GraphExecutor::backward(const Dataset& batch, bool input_gradient) {
  const StepKind kind{batch.weights.defined(), input_gradient};
  run_alone(kind, batch, /*updates=*/false);
  return runner_.input_gradient(kind, batch);
}

}  // namespace hl
