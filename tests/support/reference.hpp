// Layers, losses, optimizers and schedules in float64, written from PyTorch's definitions. They share no code
// with the library, so a formula that is wrong on every device still fails.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "array.hpp"
#include "hotloop/input_layers.hpp"
#include "hotloop/trainer.hpp"

namespace hl::test {

/// Snake stands for a user's activation: x + sin(a x)^2 / a.
enum class Kind : std::uint8_t {
  Linear,
  ReLU,
  Sigmoid,
  Tanh,
  LeakyReLU,
  ELU,
  GELU,
  GELUTanh,
  SiLU,
  Softplus,
  Mish,
  Sine,
  Snake,
  Softmax,
  LogSoftmax,
  Dropout,
  LayerNorm,
  RMSNorm,
  BatchNorm,
  Residual,
  Embedding,
  Fourier
};
/// Those that are also functions of tensors.
inline constexpr std::array kActivations{Kind::ReLU, Kind::Sigmoid, Kind::Tanh};

struct LayerSpec {
  Kind kind = Kind::Linear;
  // 0 where any width will do.
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  bool bias = true;
  /// An activation's argument, Dropout's rate, or a norm's eps.
  double setting = 0.0;
  double momentum = 0.1;
  std::uint64_t noise_seed = 0;
  std::vector<LayerSpec> layers{};
  std::vector<CategoricalColumn> columns{};

  /// Without initializers.
  [[nodiscard]] std::vector<ParameterSpec> parameters() const;
  [[nodiscard]] std::size_t parameter_count() const { return parameters().size(); }
};
using Architecture = std::vector<LayerSpec>;

/// Named by position, in the order of Sequential::parameters().
[[nodiscard]] std::vector<ParameterSpec> parameter_specs(const Architecture& layers);

namespace spec {

[[nodiscard]] LayerSpec linear(std::int64_t inputs, std::int64_t outputs, bool bias = true);
/// A layer that takes any width.
[[nodiscard]] LayerSpec of(Kind kind, double setting = 0.0);
[[nodiscard]] LayerSpec norm(Kind kind, std::int64_t width, double eps = 1e-5, double momentum = 0.1);
[[nodiscard]] LayerSpec residual(Architecture layers);
[[nodiscard]] LayerSpec embedding(std::int64_t inputs, std::vector<CategoricalColumn> columns);
[[nodiscard]] LayerSpec fourier(std::int64_t inputs, std::int64_t frequencies);

}  // namespace spec

/// Linear, activation, ..., Linear.
[[nodiscard]] Architecture chain(const Shape& widths, Kind activation, bool bias = true);

/// Where the reference rounds to bf16. All but None round both operands of every product.
enum class Rounding : std::uint8_t {
  None,
  /// `eager` and `graph`: also whatever passes between layers, and biases. A last Linear gives fp32.
  Layers,
  /// The rows schedule: also what it keeps for later, such as slopes and the input of a Residual.
  Rows,
  /// The stream schedule: also slopes, unless they follow from the rounded output.
  Stream,
  /// The resident schedule: nothing else.
  Resident
};

namespace reference {

[[nodiscard]] Array matmul(const Array& a, const Array& b);
/// Over the last axis.
[[nodiscard]] Array softmax(const Array& x);
[[nodiscard]] Array activate(Kind activation, const Array& x);

struct Mode {
  bool training = false;
  /// Dropout's random numbers follow from this and its `noise_seed`. They alone come from the library.
  std::int64_t step = 0;
  Rounding rounding = Rounding::None;
};

struct LayerGradients {
  Array input{};
  /// For a tracked parameter its next value, and zeros for a fixed one.
  Arrays parameters{};
};
[[nodiscard]] Array forward(const LayerSpec& layer, std::span<const Array> parameters, const Array& input,
                            Mode mode = {});
[[nodiscard]] LayerGradients backward(const LayerSpec& layer, std::span<const Array> parameters,
                                      const Array& input, const Array& output_gradient, Mode mode = {});

struct LossValue {
  double value = 0.0;
  Array gradient{};
  /// Of a row, with its class's weight.
  double mean_weight = 1.0;
};
/// Targets are class labels for CrossEntropy, and otherwise one value an output. Every CustomLoss is taken to
/// be log(cosh(output - target)). `weights` is empty, or has one value a row.
[[nodiscard]] LossValue loss(const Loss& kind, const Array& outputs, const Array& targets,
                             const Array& weights = {});

/// The factor on the learning rate after `steps_done` steps. The schedule must state its steps.
[[nodiscard]] double rate_factor(const Schedule& schedule, std::int64_t steps_done);

/// The gradient of `function` at `point`, by central differences.
[[nodiscard]] Array finite_differences(const std::function<double(const Array&)>& function, Array point,
                                       double step);

struct ModelGradients {
  double loss = 0.0;
  Arrays parameters{};
  Array input{};
};

struct Model {
  Architecture layers{};
  /// In the order of Sequential::parameters().
  Arrays parameters{};
  Rounding rounding = Rounding::None;

  [[nodiscard]] Array predict(const Array& inputs, Mode mode = {}) const;
  [[nodiscard]] ModelGradients gradients(const Loss& kind, const Array& inputs, const Array& targets,
                                         const Array& weights = {}, Mode mode = {}) const;
};

class Trainer {
 public:
  /// Of the options it reads the schedule, the warm-up, the clipping, the average's decay and what is frozen.
  Trainer(Model model, Loss kind, const Optimizer& optimizer, TrainerOptions options);
  Trainer(Model model, Loss kind, const Optimizer& optimizer, const Schedule& schedule = Constant{});

  /// Makes one update, and gives the loss before it.
  double step(const Array& inputs, const Array& targets, const Array& weights = {});
  /// Trains on the rows in order, and gives the mean of their losses.
  double epoch(const Array& inputs, const Array& targets, std::int64_t batch, const Array& weights = {});

  [[nodiscard]] Model& model() { return model_; }
  [[nodiscard]] const Model& average() const { return average_; }

 private:
  [[nodiscard]] bool trains(const ParameterSpec& parameter) const;
  void update(std::size_t index, Array gradient, double factor);

  Model model_;
  Model average_;
  Loss loss_;
  Optimizer optimizer_;
  TrainerOptions options_;
  Arrays first_moments_;
  Arrays second_moments_;
  std::int64_t steps_ = 0;
};

}  // namespace reference
}  // namespace hl::test
