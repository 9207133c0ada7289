// The built-in layers, by PyTorch's definitions.
#pragma once

#include <cstdint>
#include <memory>

#include "hotloop/layer.hpp"

namespace hl {

struct LinearOptions {
  bool bias = true;
};

/// output = input * weight^T + bias, with "weight" [outputs, inputs] and "bias" [outputs]. Both start uniform
/// in +-1/sqrt(inputs).
class Linear final : public Layer {
 public:
  Linear(std::int64_t inputs, std::int64_t outputs, LinearOptions options = {});

  [[nodiscard]] std::int64_t inputs() const noexcept { return inputs_; }
  [[nodiscard]] std::int64_t outputs() const noexcept { return outputs_; }
  [[nodiscard]] bool has_bias() const noexcept { return options_.bias; }

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override { return inputs_; }
  [[nodiscard]] std::int64_t output_width(std::int64_t /*input_width*/) const override { return outputs_; }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const override;
  void backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                const Tensor& output_gradient, const Tensor& input_gradient) const override;

 private:
  std::int64_t inputs_;
  std::int64_t outputs_;
  LinearOptions options_;
};

/// A function applied to each element.
class Activation : public Layer {
 public:
  struct Function;  // The scalar math, private to the library.
  [[nodiscard]] const Function& function() const noexcept { return *function_; }

  [[nodiscard]] std::string name() const final;
  void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const final;
  void backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                const Tensor& output_gradient, const Tensor& input_gradient) const final;

 protected:
  explicit Activation(const Function& function);

 private:
  std::shared_ptr<const Function> function_;
};

struct ReLU final : Activation {
  ReLU();
};

struct Sigmoid final : Activation {
  Sigmoid();
};

struct Tanh final : Activation {
  Tanh();
};

}  // namespace hl
