#include "support/reference.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <variant>

namespace hl::test {

Architecture chain(const Shape& widths, Kind activation, bool bias) {
  Architecture layers;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) layers.push_back({.kind = activation});
    layers.push_back({.inputs = widths[i - 1], .outputs = widths[i], .bias = bias});
  }
  return layers;
}

namespace reference {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<const Matrix> matrix(const Array& x) { return {x.values.data(), x.shape[0], x.shape[1]}; }
Eigen::Map<Matrix> matrix(Array& x) { return {x.values.data(), x.shape[0], x.shape[1]}; }
Eigen::Map<const Eigen::ArrayXd> flat(const Array& x) { return {x.values.data(), x.numel()}; }
Eigen::Map<Eigen::ArrayXd> flat(Array& x) { return {x.values.data(), x.numel()}; }

double activate(Kind activation, double x) {
  if (activation == Kind::ReLU) return x < 0.0 ? 0.0 : x;
  return activation == Kind::Sigmoid ? 1.0 / (1.0 + std::exp(-x)) : std::tanh(x);
}

/// From the input, where an implementation would start from the output.
double slope(Kind activation, double x) {
  if (activation == Kind::ReLU) return x > 0.0 ? 1.0 : 0.0;
  const double root = activation == Kind::Sigmoid ? 2.0 * std::cosh(x / 2.0) : std::cosh(x);
  return 1.0 / (root * root);
}

LossValue cross_entropy(const Array& logits, const Array& labels) {
  const auto rows = static_cast<double>(logits.shape[0]);
  LossValue result{.gradient = softmax(logits)};
  for (std::int64_t row = 0; row < logits.shape[0]; ++row) {
    const auto label = static_cast<std::int64_t>(labels.values[row]);
    const Eigen::Map<const Eigen::ArrayXd> line(&logits.values[row * logits.shape[1]], logits.shape[1]);
    const double top = line.maxCoeff();
    result.value += (std::log((line - top).exp().sum()) - (line[label] - top)) / rows;
    result.gradient.at(row, label) -= 1.0;
  }
  flat(result.gradient) /= rows;
  return result;
}

LossValue mean_squared_error(const Array& outputs, const Array& targets) {
  Array errors = outputs;
  flat(errors) -= flat(targets);
  const auto count = static_cast<double>(errors.numel());
  return {flat(errors).square().sum() / count, scaled(errors, 2.0 / count)};
}

Array stored(const Model& model, Array x) {
  return model.round_to_bf16 ? converted(std::move(x), DType::BF16) : std::move(x);
}

Arrays operands(const Model& model) {
  Arrays parameters;
  for (const Array& parameter : model.parameters) parameters.push_back(stored(model, parameter));
  return parameters;
}

/// Each layer's input, then the model's output.
Arrays activations(const Model& model, std::span<const Array> parameters, const Array& inputs) {
  Arrays values{stored(model, inputs)};
  for (const LayerSpec& layer : model.layers) {
    values.push_back(stored(model, forward(layer, parameters.first(layer.parameter_count()), values.back())));
    parameters = parameters.subspan(layer.parameter_count());
  }
  return values;
}

}  // namespace

Array matmul(const Array& a, const Array& b) {
  Array result = filled({a.shape[0], b.shape[1]}, 0.0);
  matrix(result).noalias() += matrix(a) * matrix(b);
  return result;
}

Array softmax(const Array& x) {
  Array result = x;
  const std::int64_t width = x.shape.back();
  for (std::int64_t first = 0; first < x.numel(); first += width) {
    Eigen::Map<Eigen::ArrayXd> line(&result.values[first], width);
    const double top = line.maxCoeff();
    for (double& value : line) value = std::exp(value - top);
    line /= line.sum();
  }
  return result;
}

Array activate(Kind activation, const Array& x) {
  return mapped(x, [=](double value) { return activate(activation, value); });
}

Array forward(const LayerSpec& layer, std::span<const Array> parameters, const Array& input) {
  if (layer.kind != Kind::Linear) return activate(layer.kind, input);
  const Array product = matmul(input, transposed(parameters[0]));
  return layer.bias ? combined(product, parameters[1], std::plus<>()) : product;
}

LayerGradients backward(const LayerSpec& layer, std::span<const Array> parameters, const Array& input,
                        const Array& output_gradient) {
  if (layer.kind != Kind::Linear) {
    return {.input = combined(input, output_gradient,
                              [&](double x, double gradient) { return slope(layer.kind, x) * gradient; })};
  }
  LayerGradients result{matmul(output_gradient, parameters[0]), {matmul(transposed(output_gradient), input)}};
  if (layer.bias) result.parameters.push_back(reduced(Reduction::Sum, output_gradient, 0));
  return result;
}

LossValue loss(const Loss& kind, const Array& outputs, const Array& targets) {
  return std::holds_alternative<CrossEntropy>(kind) ? cross_entropy(outputs, targets)
                                                    : mean_squared_error(outputs, targets);
}

double rate_factor(const Schedule& schedule, std::int64_t steps_done) {
  const auto* cosine = std::get_if<Cosine>(&schedule);
  if (cosine == nullptr) return 1.0;
  const double progress = std::min(static_cast<double>(steps_done) / static_cast<double>(cosine->steps), 1.0);
  return cosine->floor + (1.0 - cosine->floor) * (1.0 + std::cos(std::numbers::pi * progress)) / 2.0;
}

Array finite_differences(const std::function<double(const Array&)>& function, Array point, double step) {
  Array gradient = point;
  for (std::int64_t i = 0; i < point.numel(); ++i) {
    const double centre = point.values[i];
    point.values[i] = centre + step;
    const double above = function(point);
    point.values[i] = centre - step;
    gradient.values[i] = (above - function(point)) / (2.0 * step);
    point.values[i] = centre;
  }
  return gradient;
}

Array Model::predict(const Array& inputs) const { return activations(*this, operands(*this), inputs).back(); }

ModelGradients Model::gradients(const Loss& kind, const Array& inputs, const Array& targets) const {
  const Arrays weights = operands(*this);
  const Arrays values = activations(*this, weights, inputs);
  auto [value, upstream] = loss(kind, values.back(), targets);

  ModelGradients result{value, Arrays(weights.size())};
  std::size_t first = weights.size();
  for (std::size_t i = layers.size(); i-- > 0;) {
    const std::size_t count = layers[i].parameter_count();
    first -= count;
    LayerGradients own =
        backward(layers[i], std::span(weights).subspan(first, count), values[i], stored(*this, upstream));
    std::ranges::move(own.parameters, std::span(result.parameters).subspan(first).begin());
    upstream = std::move(own.input);
  }
  return result;
}

Trainer::Trainer(Model model, const Loss& kind, const Optimizer& optimizer, const Schedule& schedule)
    : model_(std::move(model)), loss_(kind), optimizer_(optimizer), schedule_(schedule) {
  for (const Array& parameter : model_.parameters) first_moments_.push_back(filled(parameter.shape, 0.0));
  second_moments_ = first_moments_;
}

double Trainer::step(const Array& inputs, const Array& targets) {
  ModelGradients gradients = model_.gradients(loss_, inputs, targets);
  const double factor = rate_factor(schedule_, steps_);
  const auto t = static_cast<double>(++steps_);
  for (std::size_t i = 0; i < model_.parameters.size(); ++i) {
    auto p = flat(model_.parameters[i]);
    auto g = flat(gradients.parameters[i]);
    auto m = flat(first_moments_[i]);
    auto v = flat(second_moments_[i]);
    if (const auto* sgd = std::get_if<SGD>(&optimizer_)) {
      g += sgd->weight_decay * p;
      m = sgd->momentum * m + g;
      p -= factor * sgd->lr * m;
    } else {
      const auto& adam = std::get<Adam>(optimizer_);
      g += adam.weight_decay * p;
      m = adam.beta1 * m + (1.0 - adam.beta1) * g;
      v = adam.beta2 * v + (1.0 - adam.beta2) * g.square();
      p -= factor * adam.lr / (1.0 - std::pow(adam.beta1, t)) * m /
           (v.sqrt() / std::sqrt(1.0 - std::pow(adam.beta2, t)) + adam.eps);
    }
  }
  return gradients.loss;
}

double Trainer::epoch(const Array& inputs, const Array& targets, std::int64_t batch) {
  const std::int64_t rows = inputs.shape[0];
  double total = 0.0;
  for (std::int64_t begin = 0; begin < rows; begin += batch) {
    const std::int64_t end = std::min(begin + batch, rows);
    total += static_cast<double>(end - begin) *
             step(sliced(inputs, 0, begin, end), sliced(targets, 0, begin, end));
  }
  return total / static_cast<double>(rows);
}

}  // namespace reference
}  // namespace hl::test
