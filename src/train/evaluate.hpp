// Passes through the model that train nothing. Rows are checked, and on any device.
#pragma once

#include "train/executor.hpp"

namespace hl {

/// A frame for a graph that was made from the model's, with its parameters. `rounded` may be undefined.
[[nodiscard]] graph::Frame frame_on(const graph::Graph& graph, const ModelStorage& model,
                                    const Tensor& weights, const Tensor& rounded = {});

/// The frame's tensors for the graph's inputs, as the parts of a data set that feed them.
[[nodiscard]] Dataset inputs_in(const graph::Graph& graph, const graph::Frame& frame);

/// The model in evaluation mode, node by node. It computes in the type of `rounded`, if that is defined.
class ForwardPass {
 public:
  /// A `batch` above 0 is the most rows to take at a time.
  ForwardPass(const ModelStorage& model, const Tensor& weights, const Tensor& rounded, Precision precision,
              Noise noise, std::int64_t batch = 0);

  /// Fills the packed fp32 `outputs` from rows on their device. See Frame::generates_kernels.
  void run(const Dataset& rows, const Tensor& outputs, bool compiles = true);

 private:
  DType compute_type_;
  std::int64_t most_rows_;  ///< At a time.
  std::uint64_t seed_;
  graph::Graph graph_;
  graph::Frame frame_;  ///< Between runs, it holds the parameters alone.
};

[[nodiscard]] Tensor outputs_for(const TrainingState& state, AnyExecutor& executor, const Dataset& rows);
[[nodiscard]] Metrics evaluate(const TrainingState& state, AnyExecutor& executor, const Dataset& rows);

/// A forward pass in fp32, whatever the executor, that keeps what a backward pass needs.
class KeptPass {
 public:
  KeptPass(const TrainingState& state, const Dataset& rows, bool training);

  [[nodiscard]] const Tensor& outputs() const { return frame_.tensors[graph_.output]; }
  /// Of the loss on the rows, with respect to the outputs.
  [[nodiscard]] Tensor loss_gradient() const;
  [[nodiscard]] Tensor input_gradient(const Tensor& output_gradient);

 private:
  const TrainingState& state_;
  Dataset rows_;
  graph::Graph graph_;
  graph::Frame frame_;
};

}  // namespace hl
