// The eager executor: each operation is launched as the host reaches it.
#pragma once

#include "train/executor.hpp"
#include "train/step_runner.hpp"

namespace hl {

class EagerExecutor final : public AnyExecutor {
 public:
  explicit EagerExecutor(const TrainingState& state) : runner_(state, /*branches=*/false) {}

  void load_weights() override { runner_.load_weights(); }
  void prepare(const Dataset& data, const math::Batching& batching) override;
  void train(const Dataset& data, const math::Batching& batching, std::int64_t first,
             std::int64_t steps) override;
  void step(const Dataset& batch) override;
  Tensor backward(const Dataset& batch, bool input_gradient) override;
  void predict(const Dataset& data, const Tensor& outputs) override { runner_.predict(data, outputs); }

 private:
  StepRunner runner_;
};

}  // namespace hl
