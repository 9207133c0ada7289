// The reference's losses, schedules and optimizers.
#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <variant>

#include "support/eigen_views.hpp"

namespace hl::test::reference {
namespace {

LossValue cross_entropy(const CrossEntropy& options, const Array& logits, const Array& labels,
                        const Array& weights) {
  const std::int64_t classes = logits.shape[1];
  const Array class_weights =
      options.class_weights.empty() ? filled({classes}, 1.0) : Array{{classes}, options.class_weights};
  const Array logs = forward(spec::of(Kind::LogSoftmax), {}, logits);
  // The loss is linear in the logarithms, so these are its gradient with respect to them.
  Array factors = filled(logits.shape, -options.label_smoothing / static_cast<double>(classes));
  double total = 0.0;
  for (std::int64_t row = 0; row < logits.shape[0]; ++row) {
    const auto label = static_cast<std::int64_t>(labels.values[row]);
    factors.at(row, label) -= 1.0 - options.label_smoothing;
    for (std::int64_t i = 0; i < classes; ++i)
      factors.at(row, i) *= weights.values[row] * class_weights.values[i];
    total += weights.values[row] * class_weights.values[label];
  }
  flat(factors) /= total;
  return {(flat(factors) * flat(logs)).sum(), backward(spec::of(Kind::LogSoftmax), {}, logits, factors).input,
          total / static_cast<double>(logits.shape[0])};
}

/// One element's loss, and its derivative.
std::pair<double, double> term(const Loss& kind, double output, double target) {
  const double error = output - target;
  const double sign = error == 0.0 ? 0.0 : std::copysign(1.0, error);
  if (std::holds_alternative<MSE>(kind)) return {error * error, 2.0 * error};
  if (std::holds_alternative<L1>(kind)) return {sign * error, sign};
  if (std::holds_alternative<GivenGradient>(kind)) return {output * target, target};
  if (std::holds_alternative<CustomLoss>(kind)) return {std::log(std::cosh(error)), std::tanh(error)};
  if (const auto* huber = std::get_if<Huber>(&kind)) {
    const double excess = std::max(sign * error - huber->delta, 0.0);
    return {(error * error - excess * excess) / 2.0, error - sign * excess};
  }
  const double weight = 1.0 + (std::get<BinaryCrossEntropy>(kind).positive_weight - 1.0) * target;
  return {(1.0 - target) * output + weight * std::log1p(std::exp(-output)),
          1.0 - target - weight / (1.0 + std::exp(output))};
}

double along_cosine(double from, double to, double progress) {
  return from + (to - from) * std::pow(std::sin(std::numbers::pi / 2.0 * std::min(progress, 1.0)), 2.0);
}

}  // namespace

LossValue loss(const Loss& kind, const Array& outputs, const Array& targets, const Array& weights) {
  const Array row_weights = weights.values.empty() ? filled({outputs.shape[0]}, 1.0) : weights;
  if (const auto* options = std::get_if<CrossEntropy>(&kind))
    return cross_entropy(*options, outputs, targets, row_weights);

  const double total = flat(row_weights).sum() * static_cast<double>(outputs.shape[1]);
  LossValue result{.gradient = outputs, .mean_weight = flat(row_weights).mean()};
  for (std::int64_t i = 0; i < outputs.numel(); ++i) {
    const auto [value, slope] = term(kind, outputs.values[i], targets.values[i]);
    const double share = row_weights.values[i / outputs.shape[1]] / total;
    result.value += share * value;
    result.gradient.values[i] = share * slope;
  }
  if (std::holds_alternative<GivenGradient>(kind))
    flat(result.gradient) *= static_cast<double>(outputs.numel());
  return result;
}

double rate_factor(const Schedule& schedule, std::int64_t steps_done) {
  const auto done = static_cast<double>(steps_done);
  if (const auto* cosine = std::get_if<Cosine>(&schedule)) {
    return along_cosine(1.0, cosine->floor, done / static_cast<double>(cosine->steps));
  }
  if (const auto* decay = std::get_if<StepDecay>(&schedule)) {
    return std::pow(decay->gamma, std::floor(done / static_cast<double>(decay->every)));
  }
  const auto* cycle = std::get_if<OneCycle>(&schedule);
  if (cycle == nullptr) return 1.0;
  const auto last = static_cast<double>(cycle->steps - 1);
  const double top = cycle->rise * (last + 1.0) - 1.0;
  if (done <= top) return along_cosine(1.0 / cycle->divisor, 1.0, done / top);
  return along_cosine(1.0, 1.0 / cycle->divisor / cycle->final_divisor, (done - top) / (last - top));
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

Trainer::Trainer(Model model, Loss kind, const Optimizer& optimizer, TrainerOptions options)
    : model_(std::move(model)),
      average_(model_),
      loss_(std::move(kind)),
      optimizer_(optimizer),
      options_(std::move(options)) {
  for (const Array& parameter : model_.parameters) first_moments_.push_back(filled(parameter.shape, 0.0));
  second_moments_ = first_moments_;
}

Trainer::Trainer(Model model, Loss kind, const Optimizer& optimizer, const Schedule& schedule)
    : Trainer(std::move(model), std::move(kind), optimizer, TrainerOptions{.schedule = schedule}) {}

bool Trainer::trains(const ParameterSpec& parameter) const {
  return parameter.role == Role::Trained &&
         std::ranges::none_of(options_.frozen, [&](const std::string& name) {
           return (parameter.name + ".").starts_with(name + ".");
         });
}

void Trainer::update(std::size_t index, Array gradient, double factor) {
  auto p = flat(model_.parameters[index]);
  auto g = flat(gradient);
  auto m = flat(first_moments_[index]);
  auto v = flat(second_moments_[index]);
  const auto adapt = [&](const auto& adam) {
    const auto t = static_cast<double>(steps_);
    m = adam.beta1 * m + (1.0 - adam.beta1) * g;
    v = adam.beta2 * v + (1.0 - adam.beta2) * g.square();
    p -= factor * adam.lr / (1.0 - std::pow(adam.beta1, t)) * m /
         (v.sqrt() / std::sqrt(1.0 - std::pow(adam.beta2, t)) + adam.eps);
  };
  if (const auto* sgd = std::get_if<SGD>(&optimizer_)) {
    g += sgd->weight_decay * p;
    m = sgd->momentum * m + g;
    p -= factor * sgd->lr * (sgd->nesterov ? (g + sgd->momentum * m).eval() : m.eval());
  } else if (const auto* rms = std::get_if<RMSprop>(&optimizer_)) {
    g += rms->weight_decay * p;
    v = rms->alpha * v + (1.0 - rms->alpha) * g.square();
    m = rms->momentum * m + g / (v.sqrt() + rms->eps);
    p -= factor * rms->lr * m;
  } else if (const auto* decoupled = std::get_if<AdamW>(&optimizer_)) {
    p *= 1.0 - factor * decoupled->lr * decoupled->weight_decay;
    adapt(*decoupled);
  } else {
    g += std::get<Adam>(optimizer_).weight_decay * p;
    adapt(std::get<Adam>(optimizer_));
  }
}

double Trainer::step(const Array& inputs, const Array& targets, const Array& weights) {
  const ModelGradients gradients =
      model_.gradients(loss_, inputs, targets, weights, {.training = true, .step = steps_});
  double factor = rate_factor(options_.schedule, steps_);
  if (++steps_ < options_.warmup)
    factor *= static_cast<double>(steps_) / static_cast<double>(options_.warmup);

  const std::vector<ParameterSpec> specs = parameter_specs(model_.layers);
  double squares = 0.0;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (trains(specs[i])) squares += flat(gradients.parameters[i]).square().sum();
  }
  const double clip =
      options_.clip_norm > 0.0 ? std::min(1.0, options_.clip_norm / (std::sqrt(squares) + 1e-6)) : 1.0;

  for (std::size_t i = 0; i < specs.size(); ++i) {
    Array& parameter = model_.parameters[i];
    if (specs[i].role == Role::Tracked) parameter = gradients.parameters[i];
    if (trains(specs[i])) update(i, scaled(gradients.parameters[i], clip), factor);
    // As in PyTorch's AveragedModel, the average starts as the weights after one step, and buffers are
    // copied.
    const double decay = steps_ > 1 && trains(specs[i]) ? options_.average_decay : 0.0;
    flat(average_.parameters[i]) = decay * flat(average_.parameters[i]) + (1.0 - decay) * flat(parameter);
  }
  return gradients.loss;
}

double Trainer::epoch(const Array& inputs, const Array& targets, std::int64_t batch, const Array& weights) {
  const std::int64_t rows = inputs.shape[0];
  double total = 0.0;
  for (std::int64_t begin = 0; begin < rows; begin += batch) {
    const std::int64_t end = std::min(begin + batch, rows);
    total += static_cast<double>(end - begin) *
             step(sliced(inputs, 0, begin, end), sliced(targets, 0, begin, end),
                  weights.values.empty() ? weights : sliced(weights, 0, begin, end));
  }
  return total / static_cast<double>(rows);
}

}  // namespace hl::test::reference
