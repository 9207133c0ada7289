// The eager executor: each operation is launched as the host reaches it.
#pragma once

#include "train/executor.hpp"
#include "train/layer_plan.hpp"

namespace hl {

class EagerExecutor final : public AnyExecutor {
 public:
  explicit EagerExecutor(const TrainingState& state) : plan_(state, /*branches=*/false) {}

  void load_weights() override { plan_.load_weights(); }
  void prepare(const Dataset& data, const math::Batching& batching) override;
  void train(const Dataset& data, const math::Batching& batching, std::int64_t first,
             std::int64_t steps) override;
  void step(const Dataset& batch) override;
  void predict(const Dataset& data, const Tensor& outputs) override { plan_.predict(data, outputs); }

 private:
  LayerPlan plan_;
};

}  // namespace hl
