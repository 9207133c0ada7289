// A model's two passes as functions, for a framework that has its own tape, loss and optimizer.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "hotloop/sequential.hpp"

namespace hl {

struct PassOptions {
  Device device = Device::automatic();
  Precision precision = Precision::Auto;
  /// Seeds the parameters of a model that has none yet.
  std::uint64_t seed = 0;
};

/// All that a pass depends on. Everything is on the device of the ModelPasses.
struct PassArguments {
  Tensor weights;  ///< ModelPasses::weights, or other packed fp32 values in that layout, aligned to 16 bytes.
  Tensor inputs;   ///< [rows, input width] in fp32 or bf16, with any strides.
  bool training = false;
  /// The number from which Dropout's masks and other noise follow. Null counts as 0.
  const std::int64_t* draw = nullptr;
};

/// It keeps nothing between calls: `backward` computes the forward pass again. So calls may come in any
/// order, from any thread and on any stream. They queue their work on the current stream and do not wait. One
/// may be captured in a CUDA graph once its like has run, since the first may compile kernels.
///
/// Values that are not finite raise no error. Where the fused kernels meet one among the outputs or their
/// gradient, every gradient is NaN.
class ModelPasses {
 public:
  /// Brings the model to the device, as a Trainer does.
  explicit ModelPasses(const Sequential& model, const PassOptions& options = {});

  /// All the model's parameters as one vector. It stays attached as long as Sequential::parameters do.
  [[nodiscard]] const Tensor& weights() const noexcept;
  /// Views of weights or gradients in that layout. A parameter that no gradient reaches counts as Fixed.
  [[nodiscard]] std::vector<Parameter> parameters_in(const Tensor& flat) const;
  /// Whether a pass in that mode may read PassArguments::draw.
  [[nodiscard]] bool draws(bool training) const noexcept;
  /// Why passes on so many rows run node by node; empty if they are fused. These never are: a backward pass
  /// that gives the inputs' gradient and, with Dropout, `forward` in training and `backward` in evaluation.
  [[nodiscard]] std::string unfused_reason(std::int64_t rows) const;

  /// Fills the packed fp32 `outputs`. In training, the tracked parameters among the weights move on.
  void forward(const PassArguments& arguments, const Tensor& outputs) const;
  /// From the fp32 gradient of those outputs, which may have any strides, overwrites `gradients`, laid out
  /// like the weights, and the packed fp32 `input_gradient`. Leave undefined the one that is not wanted.
  void backward(const PassArguments& arguments, const Tensor& output_gradient, const Tensor& gradients,
                const Tensor& input_gradient = {}) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace hl
