// Layers, losses, optimizers and schedules in float64, written from PyTorch's definitions. They share no code
// with the library, so a formula that is wrong on every device still fails.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "array.hpp"
#include "hotloop/recipe.hpp"

namespace hl::test {

enum class Kind : std::uint8_t { Linear, ReLU, Sigmoid, Tanh };
inline constexpr std::array kActivations{Kind::ReLU, Kind::Sigmoid, Kind::Tanh};

struct LayerSpec {
  Kind kind = Kind::Linear;
  // For Linear alone.
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  bool bias = true;

  [[nodiscard]] std::size_t parameter_count() const {
    if (kind != Kind::Linear) return 0;
    return bias ? 2 : 1;
  }
};
using Architecture = std::vector<LayerSpec>;

/// Linear, activation, ..., Linear.
[[nodiscard]] Architecture chain(const Shape& widths, Kind activation, bool bias = true);

namespace reference {

[[nodiscard]] Array matmul(const Array& a, const Array& b);
/// Over the last axis.
[[nodiscard]] Array softmax(const Array& x);
[[nodiscard]] Array activate(Kind activation, const Array& x);

struct LayerGradients {
  Array input{};
  Arrays parameters{};
};
[[nodiscard]] Array forward(const LayerSpec& layer, std::span<const Array> parameters, const Array& input);
[[nodiscard]] LayerGradients backward(const LayerSpec& layer, std::span<const Array> parameters,
                                      const Array& input, const Array& output_gradient);

struct LossValue {
  double value = 0.0;
  Array gradient{};
};
/// Targets are class labels for CrossEntropy, and one value an output for MSE.
[[nodiscard]] LossValue loss(const Loss& kind, const Array& outputs, const Array& targets);

/// The factor on the learning rate after `steps_done` steps. A Cosine must state its steps.
[[nodiscard]] double rate_factor(const Schedule& schedule, std::int64_t steps_done);

/// The gradient of `function` at `point`, by central differences.
[[nodiscard]] Array finite_differences(const std::function<double(const Array&)>& function, Array point,
                                       double step);

struct ModelGradients {
  double loss = 0.0;
  Arrays parameters{};
};

struct Model {
  Architecture layers{};
  /// In the order of Sequential::parameters().
  Arrays parameters{};
  /// Rounds inputs, parameters, activations and their gradients as a bf16 implementation would.
  bool round_to_bf16 = false;

  [[nodiscard]] Array predict(const Array& inputs) const;
  [[nodiscard]] ModelGradients gradients(const Loss& kind, const Array& inputs, const Array& targets) const;
};

class Trainer {
 public:
  Trainer(Model model, const Loss& kind, const Optimizer& optimizer, const Schedule& schedule = Constant{});

  /// Makes one update, and gives the loss before it.
  double step(const Array& inputs, const Array& targets);
  /// Trains on the rows in order, and gives the mean of their losses.
  double epoch(const Array& inputs, const Array& targets, std::int64_t batch);

  [[nodiscard]] Model& model() { return model_; }

 private:
  Model model_;
  Loss loss_;
  Optimizer optimizer_;
  Schedule schedule_;
  Arrays first_moments_;
  Arrays second_moments_;
  std::int64_t steps_ = 0;
};

}  // namespace reference
}  // namespace hl::test
