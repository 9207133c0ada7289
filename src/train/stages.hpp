// A model as the layer-by-layer executors see it, and the memory that a pass through it needs.
#pragma once

#include <optional>
#include <vector>

#include "train/training_state.hpp"

namespace hl {

/// A layer, or a Linear together with the activation after it.
struct Stage {
  std::size_t index;  ///< Of the layer in the model.
  const Layer* layer;
  bool is_linear;
  std::optional<AnyActivation> activation;
  std::int64_t input_width;
  std::int64_t width;
  DType dtype;  ///< Of its output. A final Linear writes fp32, so that the loss loses nothing.
  bool learns;  ///< It, or a stage before it, has something to update. Otherwise the backward pass stops
                ///< short of it.
  LayerContext context;  ///< Without scratch.
  std::vector<ScratchSpec> scratch;

  /// cuBLASLt applies a ReLU as it writes the product, and its derivative needs only the output.
  [[nodiscard]] bool has_relu() const {
    return activation && std::holds_alternative<math::ReLU>(*activation);
  }
};

/// `weights` is the flat buffer that products read. The contexts get no gradients.
[[nodiscard]] std::vector<Stage> make_stages(const TrainingState& state, const Tensor& weights);

/// The tensors of a pass, as views of one allocation. Lists go by stage.
struct PassMemory {
  enum class Use : std::uint8_t {
    Predict,
    Train,           ///< A tensor's memory is reused as soon as the step is done with it.
    TrainInSlabs,    ///< The same, with room for part of a weight's gradient.
    TrainOnBranches  ///< Nothing is reused, since the order of work is not fixed.
  };
  PassMemory() = default;
  PassMemory(const std::vector<Stage>& stages, const Settings& settings, std::int64_t rows, Use use);

  /// The same tensors, cut to a smaller batch.
  [[nodiscard]] PassMemory first_rows(const std::vector<Stage>& stages, std::int64_t rows) const;

  std::vector<Tensor> values;  ///< The input, then each stage's output.
  /// What the stage's activation was applied to, where that is kept; else its output.
  std::vector<Tensor> sums;
  std::vector<std::vector<Tensor>> scratch;
  std::vector<Tensor> deltas;  ///< The gradient of the stage's output.
  std::vector<Tensor> slabs;   ///< Some rows of a Linear's weight gradient.
  Tensor outputs;              ///< The last value, in fp32.
  Tensor targets;
  Tensor row_losses;
  Tensor row_weights;
  Tensor memory;
};

/// A model with more parameters than this never holds its whole gradient: each part is applied as it is made.
constexpr std::int64_t kSlabElements = std::int64_t{1} << 23U;

}  // namespace hl
