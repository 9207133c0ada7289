#include "support/problem.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <variant>

#include "hotloop/layers.hpp"
#include "support/expect.hpp"

namespace hl::test {
namespace {

bool is_linear(const LayerSpec& layer) { return layer.kind == Kind::Linear; }

bool feeds_relu(const Architecture& layers, std::size_t linear) {
  for (std::size_t i = linear + 1; i < layers.size() && !is_linear(layers[i]); ++i) {
    if (layers[i].kind == Kind::ReLU) return true;
  }
  return false;
}

Array draw_weights(Random& random, const Shape& shape, bool before_relu) {
  const double bound = std::sqrt((before_relu ? 6.0 : 3.0) / static_cast<double>(shape[1]));
  return random.reals(shape, -bound, bound);
}

Array draw_biases(Random& random, std::int64_t count) { return random.reals({count}, -0.3, 0.3); }

Array draw_targets(Random& random, const Loss& loss, std::int64_t rows, std::int64_t outputs) {
  if (std::holds_alternative<MSE>(loss)) return random.reals({rows, outputs}, 1.0, 4.0, DType::BF16);
  // Half the labels are the last class.
  return mapped(random.integers({rows}, 0, 2 * outputs - 1),
                [=](double label) { return std::min(label, static_cast<double>(outputs - 1)); });
}

bool is_clear(const Array& inputs, const double* weights, double bias) {
  constexpr double kMargin = 0.03;
  for (std::int64_t row = 0; row < inputs.shape[0]; ++row) {
    double total = bias;
    double squares = bias * bias;
    for (std::int64_t i = 0; i < inputs.shape[1]; ++i) {
      const double term = weights[i] * inputs.at(row, i);
      total += term;
      squares += term * term;
    }
    if (std::abs(total) < kMargin * std::sqrt(squares)) return false;
  }
  return true;
}

void clear_layer(Random& random, const LayerSpec& layer, std::span<Array> parameters, const Array& inputs) {
  for (std::int64_t unit = 0; unit < layer.outputs; ++unit) {
    double* weights = &parameters[0].at(unit, 0);
    while (!is_clear(inputs, weights, layer.bias ? parameters[1].values[unit] : 0.0)) {
      std::ranges::copy(draw_weights(random, {1, layer.inputs}, true).values, weights);
      if (layer.bias) parameters[1].values[unit] = draw_biases(random, 1).values[0];
    }
  }
}

}  // namespace

AnyLayer make_layer(const LayerSpec& layer) {
  switch (layer.kind) {
    case Kind::ReLU:
      return ReLU();
    case Kind::Sigmoid:
      return Sigmoid();
    case Kind::Tanh:
      return Tanh();
    case Kind::Linear:
      break;
  }
  return Linear(layer.inputs, layer.outputs, {.bias = layer.bias});
}

Sequential make_model(const Architecture& layers) {
  std::vector<AnyLayer> made;
  for (const LayerSpec& layer : layers) made.push_back(make_layer(layer));
  return Sequential(made);
}

void set_parameters(const Sequential& model, const Arrays& values, Device device) {
  model.initialize(0, device);
  const std::vector<Parameter> parameters = model.parameters();
  ASSERT_EQ(parameters.size(), values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    parameters[i].value.copy_from(upload(values[i], DType::F32, Device::cpu()));
  }
}

Arrays parameters_of(const Sequential& model) {
  Arrays values;
  for (const Parameter& parameter : model.parameters()) values.push_back(download(parameter.value));
  return values;
}

Sequential Problem::model(Device device) const {
  Sequential made = make_model(start.layers);
  set_parameters(made, start.parameters, device);
  return made;
}

Dataset Problem::dataset(Device device) const {
  const DType target_type = std::holds_alternative<MSE>(loss) ? DType::F32 : DType::I32;
  return {upload(inputs, DType::F32, device), upload(targets, target_type, device)};
}

Problem Problem::rows(std::int64_t begin, std::int64_t end) const {
  return {start, loss, sliced(inputs, 0, begin, end), sliced(targets, 0, begin, end)};
}

reference::Model Problem::reference_model(Precision precision) const {
  return {start.layers, start.parameters, precision == Precision::BF16};
}

reference::Trainer Problem::reference_trainer(Precision precision, const Optimizer& optimizer,
                                              const Schedule& schedule) const {
  return {reference_model(precision), loss, optimizer, schedule};
}

Arrays Problem::change(const Arrays& parameters) const {
  Arrays changes;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    changes.push_back(difference(parameters[i], start.parameters.at(i)));
  }
  return changes;
}

double Problem::step_tolerance(Precision precision) const {
  return tolerance(precision) * static_cast<double>(1 + std::ranges::count_if(start.layers, is_linear));
}

std::string Problem::description() const {
  std::string text = to_string(inputs.shape);
  for (const LayerSpec& layer : start.layers) {
    text += " " + make_layer(layer)->name() + (layer.bias ? "" : " without bias");
  }
  return text + (std::holds_alternative<MSE>(loss) ? " MSE" : " CrossEntropy");
}

Problem make_problem(const Architecture& layers, const Loss& loss, const Array& inputs, std::uint64_t seed) {
  Random random(seed);
  Problem problem{.start = {.layers = layers}, .loss = loss, .inputs = inputs};
  std::int64_t width = 0;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!is_linear(layers[i])) continue;
    width = layers[i].outputs;
    problem.start.parameters.push_back(
        draw_weights(random, {width, layers[i].inputs}, feeds_relu(layers, i)));
    if (layers[i].bias) problem.start.parameters.push_back(draw_biases(random, width));
  }
  problem.targets = draw_targets(random, loss, inputs.shape[0], width);
  return problem;
}

Problem make_problem(const Architecture& layers, const Loss& loss, std::int64_t rows, std::uint64_t seed) {
  const std::int64_t width = std::ranges::find_if(layers, is_linear)->inputs;
  return make_problem(layers, loss, Random(~seed).reals({rows, width}, -std::sqrt(3.0), std::sqrt(3.0)),
                      seed);
}

Problem zero_problem(const Architecture& layers, const Loss& loss, const Array& inputs,
                     const Array& targets) {
  Problem problem = make_problem(layers, loss, inputs);
  for (Array& parameter : problem.start.parameters) parameter = filled(parameter.shape, 0.0);
  problem.targets = targets;
  return problem;
}

Problem clear_of_kinks(Problem problem) {
  if (problem.inputs.shape[0] > 200) throw std::invalid_argument("clear_of_kinks: too many rows");
  Random random(0x5eed);
  const Architecture& layers = problem.start.layers;
  std::span<Array> rest(problem.start.parameters);
  Array values = problem.inputs;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::span<Array> own = rest.first(layers[i].parameter_count());
    rest = rest.subspan(own.size());
    if (is_linear(layers[i]) && feeds_relu(layers, i)) clear_layer(random, layers[i], own, values);
    values = reference::forward(layers[i], own, values);
  }
  return problem;
}

void expect_step_matches(const Problem& problem, const Sequential& model, const Dataset& data,
                         const TrainerOptions& options) {
  SCOPED_TRACE(problem.description());
  // So large a rate lifts even a vanishing gradient above the rounding of the fp32 parameters.
  const SGD sgd{.lr = 1024.0};
  Trainer trainer(model, problem.loss, sgd, options);
  const FitResult result = trainer.fit(data, {.shuffle = false});
  ASSERT_EQ(result.steps, 1);

  reference::Trainer expected = problem.reference_trainer(trainer.precision(), sgd);
  const double loss = expected.step(problem.inputs, problem.targets);
  const double limit = problem.step_tolerance(trainer.precision());
  EXPECT_NEAR(trainer.last_loss(), loss, limit * loss);
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters), limit));
}

void expect_step_matches(const Problem& problem, const TrainerOptions& options) {
  expect_step_matches(problem, problem.model(options.device), problem.dataset(options.device), options);
}

}  // namespace hl::test
