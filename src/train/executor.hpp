// What an executor does for a Trainer. Every call queues work on the current stream; data is on the training
// device, as checked matrices.
#pragma once

#include <memory>
#include <string>

#include "hotloop/dataset.hpp"
#include "train/training_state.hpp"

namespace hl {

class AnyExecutor {
 public:
  virtual ~AnyExecutor() = default;

  /// Renews the executor's copy of the weights, which the user may have edited. Steps keep it current.
  virtual void load_weights() = 0;
  /// Allocates, compiles and records what `train` will need.
  virtual void prepare(const Dataset& data, const math::Batching& batching) = 0;
  /// Queues steps on the prepared data, from batch number `first` of an epoch on.
  virtual void train(const Dataset& data, const math::Batching& batching, std::int64_t first,
                     std::int64_t steps) = 0;
  /// Queues one step on all of `batch`.
  virtual void step(const Dataset& batch) = 0;
  /// Queues a pass on all of `batch` that adds to the state's gradients, which have been made. Returns the
  /// gradient of its inputs, if that is wanted.
  virtual Tensor backward(const Dataset& batch, bool input_gradient) = 0;
  /// Fills the packed fp32 `outputs`.
  virtual void predict(const Dataset& data, const Tensor& outputs) = 0;
};

/// The most steps to record in one graph. A TensorOptimizer's are many kernels each.
[[nodiscard]] inline std::int64_t longest_run(const Settings& settings, std::int64_t usual) {
  return settings.tensor_rule ? 1 : usual;
}

struct ChosenExecutor {
  std::unique_ptr<AnyExecutor> executor;
  Executor kind = Executor::Eager;
  std::string reason;
};

/// `state` must outlive the executor. Throws ValueError if the wanted executor cannot serve.
[[nodiscard]] ChosenExecutor choose_executor(Executor wanted, const TrainingState& state);
/// The part of that choice which needs a GPU: `wanted` is Auto or Fused.
[[nodiscard]] ChosenExecutor fused_or_graph(Executor wanted, const TrainingState& state);

}  // namespace hl
