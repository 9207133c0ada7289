// What a layer is: a description with an explicit forward and backward. The model owns its memory.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hotloop/tensor.hpp"

namespace hl {

/// A parameter that a layer asks the model to hold.
struct ParameterSpec {
  std::string name;
  Shape shape;
  /// Writes the first values into an fp32 tensor of that shape.
  std::function<void(const Tensor& values, std::uint64_t seed)> initialize;
};

/// What one call of a layer works with. Lists are in the order of Layer::parameters().
struct LayerContext {
  /// The parameters in the type of the layer's input: bf16 copies under Precision::BF16.
  std::vector<Tensor> parameters{};
  /// fp32. `backward` overwrites them. Empty where they are not wanted.
  std::vector<Tensor> gradients{};
  Precision precision = Precision::FP32;
};

/// Tensors are packed [rows, width] matrices that the caller allocated. A layer queues its work on the
/// current stream and keeps no state, because a CUDA graph replays that work without calling it again.
class Layer {
 public:
  virtual ~Layer() = default;

  /// As in "Linear(784, 256)".
  [[nodiscard]] virtual std::string name() const = 0;
  /// The width that the layer needs, or none if any will do.
  [[nodiscard]] virtual std::optional<std::int64_t> input_width() const { return std::nullopt; }
  [[nodiscard]] virtual std::int64_t output_width(std::int64_t input_width) const { return input_width; }
  [[nodiscard]] virtual std::vector<ParameterSpec> parameters() const { return {}; }

  virtual void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const = 0;
  /// Writes the parameters' gradients and `input_gradient`, which is undefined where it is not wanted.
  virtual void backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                        const Tensor& output_gradient, const Tensor& input_gradient) const = 0;
};

}  // namespace hl
