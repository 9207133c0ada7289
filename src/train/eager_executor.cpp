#include "train/eager_executor.hpp"

#include "kernels/ops.hpp"

namespace hl {

void EagerExecutor::prepare(const Dataset& data, const math::Batching& batching) {
  runner_.prepare({data.weights.defined()}, batching.most_rows());
}

void EagerExecutor::train(const Dataset& data, const math::Batching& batching, std::int64_t first,
                          std::int64_t steps) {
  const StepKind kind{data.weights.defined()};
  for (math::Position at{0, 0, first}; at.step < steps; at = batching.advanced(at, 1)) {
    runner_.gather(kind, data, batching, batching.rows_in_batch(at));
    runner_.run(kind, batching, batching.rows_in_batch(at), /*updates=*/true);
  }
}

void EagerExecutor::step(const Dataset& batch) {
  const math::Batching batching = ops::lone_batch(batch.rows());
  prepare(batch, batching);
  train(batch, batching, 0, 1);
}

Tensor EagerExecutor::backward(const Dataset& batch, bool input_gradient) {
  const StepKind kind{batch.weights.defined(), input_gradient};
  const math::Batching batching = ops::lone_batch(batch.rows());
  runner_.prepare(kind, batch.rows());
  runner_.gather(kind, batch, batching, batch.rows());
  runner_.run(kind, batching, batch.rows(), /*updates=*/false);
  return runner_.input_gradient(kind, batch);
}

}  // namespace hl
