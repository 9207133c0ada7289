// Runs a graph: a frame holds a tensor for each value, and each node queues its work on the current stream.
#pragma once

#include <span>

#include "graph/graph.hpp"

namespace hl::detail::graph {

struct Frame {
  Frame() = default;
  explicit Frame(const Graph& graph) : tensors(graph.types.size()), exact(graph.types.size()) {}

  /// By value. A node leaves out the outputs that are undefined.
  std::vector<Tensor> tensors;
  std::vector<Tensor> exact;  ///< The parameters in fp32, where `tensors` may have them rounded.
  Precision precision = Precision::FP32;
  bool training = false;
  bool generates_kernels = true;  ///< Compiling does not pay for a graph that runs once.
  Noise noise{};
  Tensor memory;  ///< What `allocate` made, which some of the tensors view.

  /// `exact` may be empty.
  void bind_parameters(const Graph& graph, const std::vector<Tensor>& parameters,
                       const std::vector<Tensor>& in_fp32);
  /// Views of the same memory, for a smaller batch.
  [[nodiscard]] Frame first_rows(const Graph& graph, std::int64_t rows) const;
};

/// What a node's `run` sees of the frame. Inputs and outputs past the last are undefined.
class Call {
 public:
  Call(const Node& node, const Frame& frame) : node_(node), frame_(frame) {}

  [[nodiscard]] const Node& node() const { return node_; }
  [[nodiscard]] const Frame& frame() const { return frame_; }
  [[nodiscard]] const Tensor& input(std::size_t i) const { return frame_.tensors[at(node_.inputs, i)]; }
  [[nodiscard]] const Tensor& output(std::size_t i) const { return frame_.tensors[at(node_.outputs, i)]; }
  /// An input, in fp32 if it is a parameter.
  [[nodiscard]] const Tensor& exact(std::size_t i) const {
    const Tensor& own = frame_.exact[at(node_.inputs, i)];
    return own.defined() ? own : input(i);
  }
  [[nodiscard]] bool training() const { return frame_.training && !node_.is_frozen(); }
  [[nodiscard]] Noise noise() const {
    return {seed_of(node_.origin.get(), frame_.noise.seed), frame_.noise.step};
  }

  // For a Gradient: an output of the node that it goes back through, and the gradient of that one's result.
  [[nodiscard]] const Tensor& saved(std::size_t i) const { return input(node_.outputs.size() + i); }
  [[nodiscard]] const Tensor& upstream() const { return frame_.tensors[node_.inputs.back()]; }

 private:
  static Value at(const Values& values, std::size_t i) { return i < values.size() ? values[i] : 0; }

  const Node& node_;
  const Frame& frame_;
};

/// A packed tensor as [rows, its last axis].
[[nodiscard]] inline Tensor as_matrix(const Tensor& tensor) {
  return tensor.rank() == 2 ? tensor : tensor.reshape({-1, tensor.rank() > 0 ? tensor.size(-1) : 1});
}

/// Compiles the graph's kernels, where each would otherwise be at its first use.
void compile_kernels(const Graph& graph, const Frame& frame);
/// Those of one node, if it is a convolution or a pooling.
void compile_image_kernels(const Call& call);

/// What a node throws gets "layer 2, NAME, forward: " before its message, for each layer that it is part of.
void run(const Node& node, const Frame& frame);
void run(std::span<const Node> nodes, const Frame& frame);

}  // namespace hl::detail::graph
