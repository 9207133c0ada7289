// ModelPasses: the forward and the backward pass as functions.
#include <cmath>
#include <limits>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// A problem's model, with room for what its passes give.
struct PassesOf {
  PassesOf(const Problem& problem, Device device, Precision precision)
      : model(problem.model(device)),
        passes(model, {device, precision}),
        data(problem.dataset(device)),
        arguments{passes.weights(), data.inputs},
        outputs(Tensor::full(data.targets.shape(), 7, DType::F32, device)),
        flat(Tensor::full(passes.weights().shape(), 7, DType::F32, device)),
        input_gradient(Tensor::full(data.inputs.shape(), 7, DType::F32, device)) {}

  [[nodiscard]] Arrays gradients() const {
    Arrays values;
    for (const Parameter& own : passes.parameters_in(flat)) values.push_back(download(own.value));
    return values;
  }

  Sequential model;
  ModelPasses passes;
  Dataset data;
  PassArguments arguments;
  Tensor outputs, flat, input_gradient;
};

Problem passes_problem(std::int64_t rows, double dropout = 0.0) {
  Architecture layers{spec::linear(12, 40), spec::of(Kind::Tanh), spec::linear(40, 5)};
  if (dropout > 0.0) layers.insert(layers.begin() + 2, spec::of(Kind::Dropout, dropout));
  return make_problem(layers, GivenGradient(), rows);
}

HL_SUITE(ModelPassesTest, every_precision());

TEST_P(ModelPassesTest, MatchTheReferenceOnFewRowsAndOnMany) {
  for (const std::int64_t rows : {1, 50, 5000}) {
    SCOPED_TRACE(rows);
    const Problem problem = passes_problem(rows);
    const PassesOf own(problem, device(), precision());
    const reference::Model model = problem.reference_model(precision());
    const reference::ModelGradients expected = model.gradients(problem.loss, problem.inputs, problem.targets);
    const double limit = problem.step_tolerance(precision());
    EXPECT_EQ(own.passes.unfused_reason(rows).empty(), device().is_cuda() && precision() == Precision::BF16);

    own.passes.forward(own.arguments, own.outputs);
    EXPECT_TRUE(near(download(own.outputs), model.predict(problem.inputs), limit));
    own.passes.backward(own.arguments, own.data.targets, own.flat);
    EXPECT_TRUE(near(own.gradients(), expected.parameters, limit));
    own.passes.backward(own.arguments, own.data.targets, own.flat, own.input_gradient);
    EXPECT_TRUE(near(own.gradients(), expected.parameters, limit));
    EXPECT_TRUE(near(download(own.input_gradient), expected.input, limit));
    own.input_gradient.fill(7);
    own.passes.backward(own.arguments, own.data.targets, {}, own.input_gradient);
    EXPECT_TRUE(near(download(own.input_gradient), expected.input, limit));
  }
}

TEST_P(ModelPassesTest, TakeDropoutsMaskFromTheDraw) {
  const Problem problem = passes_problem(50, 0.3);
  PassesOf own(problem, device(), precision());
  const reference::Model model = problem.reference_model(precision());
  const double limit = problem.step_tolerance(precision());
  const Tensor halves = Tensor::from<std::int32_t>({0x12345679, 3}, {2}, device());
  own.arguments.draw = static_cast<const std::int64_t*>(halves.raw_data());
  for (const bool training : {true, false}) {
    const reference::Mode mode{.training = training, .step = 0x312345679};
    own.arguments.training = training;
    EXPECT_EQ(own.passes.draws(training), training);
    own.passes.forward(own.arguments, own.outputs);
    own.passes.backward(own.arguments, own.data.targets, own.flat);
    EXPECT_TRUE(near(download(own.outputs), model.predict(problem.inputs, mode), limit));
    EXPECT_TRUE(near(own.gradients(),
                     model.gradients(problem.loss, problem.inputs, problem.targets, {}, mode).parameters,
                     limit));
  }
}

TEST_P(ModelPassesTest, MoveRunningStatisticsInTheForwardPassOfTrainingAlone) {
  const Problem problem = make_problem(
      {spec::linear(12, 8), spec::norm(Kind::BatchNorm, 8), spec::linear(8, 5)}, GivenGradient(), 50);
  PassesOf own(problem, device(), precision());
  Arrays expected = parameters_of(own.model);
  own.passes.forward(own.arguments, own.outputs);
  own.arguments.training = true;
  own.passes.backward(own.arguments, own.data.targets, own.flat);
  EXPECT_TRUE(equal(parameters_of(own.model), expected));

  own.passes.forward(own.arguments, own.outputs);
  const Arrays next = problem.reference_model(precision())
                          .gradients(problem.loss, problem.inputs, problem.targets, {}, {.training = true})
                          .parameters;
  for (const std::size_t tracked : {4U, 5U}) expected[tracked] = next[tracked];
  EXPECT_TRUE(near(parameters_of(own.model), expected, problem.step_tolerance(precision())));
}

TEST_P(ModelPassesTest, PassOnWhatIsNotFiniteAndForgetIt) {
  const PassesOf own(passes_problem(50), device(), precision());
  own.passes.backward(own.arguments, own.data.targets, own.flat);
  const Arrays expected = own.gradients();
  const Tensor spoiled = own.data.targets.clone();
  spoiled.slice(0, 3, 4).fill(std::numeric_limits<double>::infinity());
  own.passes.backward(own.arguments, spoiled, own.flat);
  for (const Parameter& gradient : own.passes.parameters_in(own.flat))
    EXPECT_FALSE(std::isfinite(sum(gradient.value).item())) << gradient.name;
  own.passes.backward(own.arguments, own.data.targets, own.flat);
  EXPECT_TRUE(equal(own.gradients(), expected));
}

TEST_P(ModelPassesTest, RefuseTensorsThatDoNotFit) {
  const PassesOf own(passes_problem(50), device(), precision());
  const ModelPasses& passes = own.passes;
  EXPECT_ERROR(ShapeError, passes.forward({own.flat, zeros({50, 3})}, own.outputs), "[50, 3]", "[rows, 12]");
  EXPECT_ERROR(TypeError, passes.forward({own.flat, zeros({50, 12}, DType::I32)}, own.outputs), "forward");
  EXPECT_ERROR(ShapeError, passes.forward({zeros({4}), own.data.inputs}, own.outputs), "weights", "[4]");
  EXPECT_ERROR(ShapeError, passes.forward(own.arguments, zeros({49, 5})), "outputs", "[49, 5]");
  EXPECT_ERROR(ShapeError, passes.backward(own.arguments, zeros({50, 4}), own.flat), "[50, 5]", "[50, 4]");
  EXPECT_ERROR(ShapeError, passes.backward(own.arguments, own.outputs, zeros({4})), "gradients", "[4]");
  EXPECT_ERROR(ShapeError, passes.backward(own.arguments, own.outputs, {}, own.outputs), "inputs' gradient");
  const std::int64_t count = own.flat.numel();
  EXPECT_ERROR(ValueError, passes.parameters_in(zeros({count + 1}).slice(0, 1, count + 1)), "aligned");
}

}  // namespace
}  // namespace hl::test
