// The fused executor: a step is two or three kernels of our own, compiled for the model's shape.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "fused/program.hpp"
#include "train/executor.hpp"
#include "train/fused_verdict.hpp"
#include "train/graph_executor.hpp"
#include "train/update.hpp"

namespace hl {

[[nodiscard]] fused::Matrix matrix_of(const Tensor& tensor);
[[nodiscard]] fused::DataFormat format_of(const Dataset& data);
/// With the data and the model's settings, and nothing else.
[[nodiscard]] fused::Arguments arguments_on(const Dataset& data, const fused::Model& model);
/// The batch to lay the kernels out for where the rows vary. There are two, so that little is compiled.
[[nodiscard]] std::int64_t typical_rows(std::int64_t rows);

class FusedExecutor final : public AnyExecutor {
 public:
  FusedExecutor(const TrainingState& state, const FusedVerdict& verdict);

  void load_weights() override {}  // Every run of steps, and every prediction, begins by packing them.
  void prepare(const Dataset& data, const math::Batching& batching) override;
  void train(const Dataset& data, const math::Batching& batching, std::int64_t first,
             std::int64_t steps) override;
  void step(const Dataset& batch) override;
  Tensor backward(const Dataset& batch, bool input_gradient) override;
  void predict(const Dataset& data, const Tensor& outputs) override;

 private:
  /// A layout, and its programs for each way of storing the rows that has come up, with and without
  /// keeping the gradients.
  struct Variant {
    fused::Layout layout;
    std::map<std::pair<fused::DataFormat, bool>, fused::Program> programs{};
  };

  [[nodiscard]] Variant variant_for(bool trains, std::int64_t batch) const;
  /// With the weights loaded.
  GraphExecutor& by_nodes();
  Variant& predicting(std::int64_t rows);
  const fused::Program& program_for(Variant& variant, const Dataset& data,
                                    bool keeps_gradients = false) const;
  [[nodiscard]] const fused::Program& step_program(const Dataset& data);
  void enqueue(const fused::Program& program, const Dataset& data, const math::Batching& batching,
               std::int64_t steps) const;
  [[nodiscard]] fused::Arguments arguments_for(const Dataset& data, const math::Batching& batching) const;
  void reserve(std::int64_t rows);

  const TrainingState& state_;
  Device device_;
  fused::Model model_;
  bool cublas_predicts_;
  fused::Hardware hardware_;
  Variant training_;
  std::optional<Variant> predicting_few_;
  std::optional<Variant> predicting_many_;

  Tensor packed_;
  Tensor workspace_;
  Tensor losses_;
  Tensor spill_;
  Tensor stage_;
  Tensor lengths_;
  Tensor sums_;
  Tensor gradients_;                ///< The state's, once they are needed.
  std::optional<Updater> updater_;  ///< For a TensorOptimizer.
  /// The fused kernels stop short of the inputs' gradient, so a pass that wants it runs here. So do the
  /// predictions, if cuBLAS makes them faster.
  std::unique_ptr<GraphExecutor> by_nodes_;
  DataKey recorded_on_;
  std::optional<StepGraphs> graphs_;
};

}  // namespace hl
