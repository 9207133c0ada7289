#include "support/problem.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <variant>

#include "hotloop/layers.hpp"
#include "support/expect.hpp"

namespace hl::test {
namespace {

constexpr double kLoosest = 0.01;

bool is_linear(const LayerSpec& layer) { return layer.kind == Kind::Linear; }

std::int64_t count_linears(const Architecture& layers) {
  std::int64_t count = 0;
  for (const LayerSpec& layer : layers) count += is_linear(layer) ? 1 : count_linears(layer.layers);
  return count;
}

/// Notes the seed of its random numbers.
class SeedProbe final : public Layer {
 public:
  explicit SeedProbe(std::uint64_t& seed) : seed_(&seed) {}

  [[nodiscard]] std::string name() const override { return "SeedProbe"; }
  void forward(const LayerContext& context, const Tensor& input, const Tensor& output) const override {
    *seed_ = context.noise.seed;
    output.copy_from(input);
  }
  void backward(const LayerContext& /*context*/, const Tensor& /*input*/, const Tensor& /*output*/,
                const Tensor& /*output_gradient*/, const Tensor& /*input_gradient*/) const override {}

 private:
  std::uint64_t* seed_;
};

bool has_dropout(const LayerSpec& layer) {
  return layer.kind == Kind::Dropout || std::ranges::any_of(layer.layers, has_dropout);
}

std::vector<AnyLayer> with_probes(Architecture& layers) {
  std::vector<AnyLayer> made;
  for (LayerSpec& layer : layers) {
    if (layer.kind == Kind::Dropout) {
      made.emplace_back(SeedProbe(layer.noise_seed));
    } else {
      made.push_back(layer.kind == Kind::Residual ? Residual(with_probes(layer.layers)) : make_layer(layer));
    }
  }
  return made;
}

std::vector<AnyLayer> make_layers(const Architecture& layers) {
  std::vector<AnyLayer> made;
  for (const LayerSpec& layer : layers) made.push_back(make_layer(layer));
  return made;
}

bool feeds_kink(const Architecture& layers, std::size_t linear) {
  for (std::size_t i = linear + 1; i < layers.size() && !is_linear(layers[i]); ++i) {
    if (layers[i].kind == Kind::ReLU || layers[i].kind == Kind::LeakyReLU || layers[i].kind == Kind::ELU)
      return true;
  }
  return false;
}

Array draw_weights(Random& random, const Shape& shape, bool before_relu) {
  const double bound = std::sqrt((before_relu ? 6.0 : 3.0) / static_cast<double>(shape[1]));
  return random.reals(shape, -bound, bound);
}

Array draw_biases(Random& random, std::int64_t count) { return random.reals({count}, -0.3, 0.3); }

Array draw_targets(Random& random, const Loss& loss, std::int64_t rows, std::int64_t outputs) {
  if (std::holds_alternative<BinaryCrossEntropy>(loss)) {
    return mapped(random.reals({rows, outputs}, -0.5, 3.0, DType::BF16),
                  [](double target) { return std::clamp(target, 0.0, 1.0); });
  }
  if (std::holds_alternative<L1>(loss)) {
    // Far from the outputs on either side, so that rounding cannot flip a sign.
    return mapped(random.reals({rows, outputs}, -1.0, 4.0),
                  [](double target) { return std::copysign(8.0, target); });
  }
  if (std::holds_alternative<GivenGradient>(loss))
    return random.reals({rows, outputs}, -0x1p-9, 0x1p-7, DType::BF16);
  if (!std::holds_alternative<CrossEntropy>(loss))
    return random.reals({rows, outputs}, 1.0, 4.0, DType::BF16);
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
    case Kind::GELU:
      return GELU();
    case Kind::GELUTanh:
      return GELUTanh();
    case Kind::SiLU:
      return SiLU();
    case Kind::Mish:
      return Mish();
    case Kind::Softmax:
      return Softmax();
    case Kind::LogSoftmax:
      return LogSoftmax();
    case Kind::LeakyReLU:
      return LeakyReLU(layer.setting);
    case Kind::ELU:
      return ELU(layer.setting);
    case Kind::Softplus:
      return Softplus(layer.setting);
    case Kind::Sine:
      return Sine(layer.setting);
    case Kind::Dropout:
      return Dropout(layer.setting);
    case Kind::Snake:
      return Activation(Snake{static_cast<float>(layer.setting)});
    case Kind::LayerNorm:
      return LayerNorm(layer.inputs, layer.setting);
    case Kind::RMSNorm:
      return RMSNorm(layer.inputs, layer.setting);
    case Kind::BatchNorm:
      return BatchNorm(layer.inputs, {.eps = layer.setting, .momentum = layer.momentum});
    case Kind::Residual:
      return Residual(make_layers(layer.layers));
    case Kind::Embedding:
      return Embedding(layer.inputs, layer.columns);
    case Kind::Fourier:
      return FourierFeatures(layer.inputs, layer.outputs / 2);
    case Kind::Linear:
      break;
  }
  return Linear(layer.inputs, layer.outputs, {.bias = layer.bias});
}

Sequential make_model(const Architecture& layers) { return Sequential(make_layers(layers)); }

Arrays draw_parameters(Random& random, const Architecture& layers) {
  Arrays drawn;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].kind == Kind::Residual) {
      for (Array& inner : draw_parameters(random, layers[i].layers)) drawn.push_back(std::move(inner));
      continue;
    }
    for (const ParameterSpec& own : layers[i].parameters()) {
      if (own.name == "bias" || own.name == "running_mean") {
        drawn.push_back(draw_biases(random, own.shape[0]));
      } else if (is_linear(layers[i])) {
        drawn.push_back(draw_weights(random, own.shape, feeds_kink(layers, i)));
      } else {
        drawn.push_back(random.reals(own.shape, own.shape.size() == 1 ? 0.5 : -1.5, 1.5));
      }
    }
  }
  return drawn;
}

void draw_categories(Random& random, const LayerSpec& layer, Array& inputs) {
  for (const CategoricalColumn& own : layer.columns) {
    for (std::int64_t row = 0; row < inputs.shape[0]; ++row) {
      inputs.at(row, own.column) = static_cast<double>(random.integer(0, own.categories - 1));
    }
  }
}

Architecture with_noise_seeds(Architecture layers) {
  if (std::ranges::none_of(layers, has_dropout)) return layers;
  const Sequential probes(with_probes(layers));
  Trainer trainer(probes, MSE(), SGD(), {.batch = 2, .device = Device::cpu()});
  (void)trainer.forward(Tensor::zeros({2, probes.input_width()}, DType::F32, Device::cpu()));
  return layers;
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
  const DType target_type = std::holds_alternative<CrossEntropy>(loss) ? DType::I32 : DType::F32;
  return {upload(inputs, DType::F32, device), upload(targets, target_type, device), 1.0F,
          weights.values.empty() ? Tensor() : upload(weights, DType::F32, device)};
}

Problem Problem::rows(std::int64_t begin, std::int64_t end) const {
  return {start, loss, sliced(inputs, 0, begin, end), sliced(targets, 0, begin, end),
          weights.values.empty() ? weights : sliced(weights, 0, begin, end)};
}

reference::Model Problem::reference_model(Precision precision) const {
  return {start.layers, start.parameters, precision == Precision::BF16 ? Rounding::Layers : Rounding::None};
}

reference::Model Problem::reference_model(const Trainer& like) const {
  if (like.executor() == Executor::Fused) return {start.layers, start.parameters, Rounding::Rows};
  return reference_model(like.precision());
}

reference::Trainer Problem::reference_trainer(const Trainer& like, const Optimizer& optimizer,
                                              const Schedule& schedule) const {
  return {reference_model(like), loss, optimizer, schedule};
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
  return std::min(tolerance(precision) * static_cast<double>(1 + count_linears(start.layers)), kLoosest);
}

double Problem::run_tolerance(Precision precision) const {
  return std::min(2.0 * step_tolerance(precision), kLoosest);
}

std::string Problem::description() const {
  std::string text = to_string(inputs.shape);
  for (const LayerSpec& layer : start.layers) {
    text += " " + make_layer(layer)->name() + (layer.bias ? "" : " without bias");
  }
  constexpr std::array kLosses{"CrossEntropy",       "MSE",           "L1",     "Huber",
                               "BinaryCrossEntropy", "GivenGradient", "LogCosh"};
  return text + " " + kLosses.at(loss.index());
}

Problem make_problem(const Architecture& layers, const Loss& loss, const Array& inputs, std::uint64_t seed) {
  Random random(seed);
  Problem problem{
      .start = {with_noise_seeds(layers), draw_parameters(random, layers)}, .loss = loss, .inputs = inputs};
  problem.targets = draw_targets(random, loss, inputs.shape[0], make_model(layers).output_width());
  return problem;
}

Problem make_problem(const Architecture& layers, const Loss& loss, std::int64_t rows, std::uint64_t seed) {
  Random random(~seed);
  Array inputs = random.reals({rows, make_model(layers).input_width()}, -std::sqrt(3.0), std::sqrt(3.0));
  draw_categories(random, layers[0], inputs);
  return make_problem(layers, loss, inputs, seed);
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
    if (is_linear(layers[i]) && feeds_kink(layers, i)) clear_layer(random, layers[i], own, values);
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

  reference::Trainer expected = problem.reference_trainer(trainer, sgd);
  const double loss = expected.step(problem.inputs, problem.targets, problem.weights);
  const double limit = problem.step_tolerance(trainer.precision());
  // The products that GivenGradient reports have both signs, so their mean may cancel.
  const bool cancels = std::holds_alternative<GivenGradient>(problem.loss);
  EXPECT_NEAR(trainer.last_loss(), loss,
              limit * (cancels ? reduced(Reduction::Mean, problem.targets).values[0] : loss));
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters), limit));
}

void expect_step_matches(const Problem& problem, const TrainerOptions& options) {
  expect_step_matches(problem, problem.model(options.device), problem.dataset(options.device), options);
}

void expect_epochs_match(const Problem& problem, const Optimizer& optimizer, const TrainerOptions& options) {
  SCOPED_TRACE(problem.description());
  const Sequential model = problem.model(options.device);
  const Dataset data = problem.dataset(options.device);
  Trainer trainer(model, problem.loss, optimizer, options);
  const FitResult result = trainer.fit(data, {.epochs = 3, .shuffle = false});
  ASSERT_EQ(result.epochs.size(), 3U);

  reference::Trainer expected(problem.reference_model(trainer), problem.loss, optimizer, options);
  const double limit = problem.run_tolerance(trainer.precision());
  for (const Epoch& epoch : result.epochs) {
    const double loss = expected.epoch(problem.inputs, problem.targets, options.batch, problem.weights);
    EXPECT_NEAR(epoch.loss, loss, limit * loss) << "epoch " << epoch.number;
  }
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters), limit));
  if (options.average_decay > 0.0) {
    EXPECT_TRUE(
        near(problem.change(trainer.average()), problem.change(expected.average().parameters), limit));
  }

  const Array outputs = expected.model().predict(problem.inputs);
  EXPECT_TRUE(near(download(trainer.predict(data)), outputs, limit));
  const double loss = reference::loss(problem.loss, outputs, problem.targets, problem.weights).value;
  EXPECT_NEAR(trainer.evaluate(data).loss, loss, limit * loss);
}

}  // namespace hl::test
