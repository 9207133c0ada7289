// The fused executor for an objective with derivatives: before the update of any step, one
// kernel makes each block's loss and gradient.
#pragma once

#include <optional>

#include "fused/equation_program.hpp"
#include "kernels/jit/module.hpp"
#include "train/graph_executor.hpp"

namespace hl {

struct DerivativesVerdict {
  std::optional<fused::derivatives::EquationProgram> program{};
  std::string obstacle{};  ///< Why there is none.
};

/// The model must be an objective, and the device a GPU.
[[nodiscard]] DerivativesVerdict judge_derivatives(const ModelStorage& model, const Settings& settings);

class DerivativesExecutor final : public AnyExecutor {
 public:
  DerivativesExecutor(const TrainingState& state, const fused::derivatives::EquationProgram& program);

  void load_weights() override {}  // The kernels read the state's own.
  void prepare(const Dataset& data, const math::Batching& batching) override;
  void train(const Dataset& data, const math::Batching& batching, std::int64_t first,
             std::int64_t steps) override;
  void step(const Dataset& batch) override;
  Tensor backward(const Dataset& batch, bool input_gradient) override;
  void predict(const Dataset& data, const Tensor& outputs) override { forward_.run(data, outputs); }

 private:
  [[nodiscard]] std::int64_t blocks_for(std::int64_t rows) const;
  void reserve(std::int64_t rows);
  /// It `updates`, or adds to the state's gradients. See PassArguments::follows_update for `after_update`.
  void enqueue(const Dataset& data, const math::Batching& batching, bool updates, bool after_update) const;

  const TrainingState& state_;
  Device device_;
  fused::Hardware hardware_;
  fused::derivatives::Plan plan_;
  jit::Kernel pass_;
  Updater updater_;
  ForwardPass forward_;

  Tensor gradients_;
  std::int64_t capacity_ = 0;  ///< In rows, of the following.
  Tensor block_gradients_;
  Tensor block_losses_;
  Tensor block_weights_;
  /// The kernels stop short of the inputs' gradient, so a pass that wants it runs here.
  std::unique_ptr<GraphExecutor> by_nodes_;
  DataKey recorded_on_;
  std::optional<StepGraphs> graphs_;
};

}  // namespace hl
