#include "train/eager_executor.hpp"

#include "kernels/ops.hpp"

namespace hl {

void EagerExecutor::prepare(const Dataset& /*data*/, const math::Batching& batching) {
  plan_.reserve(batching.most_rows());
}

void EagerExecutor::train(const Dataset& data, const math::Batching& batching, std::int64_t first,
                          std::int64_t steps) {
  for (math::Position at{0, 0, first}; at.step < steps; at = batching.advanced(at, 1)) {
    plan_.gather(data, batching, batching.rows_in_batch(at));
    plan_.learn(batching, batching.rows_in_batch(at), data.weights.defined());
  }
}

void EagerExecutor::step(const Dataset& batch) {
  const math::Batching batching = ops::lone_batch(batch.rows());
  prepare(batch, batching);
  train(batch, batching, 0, 1);
}

}  // namespace hl
