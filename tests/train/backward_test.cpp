// A step in two halves: backward, the gradients, and apply.
#include "support/test.hpp"

namespace hl::test {
namespace {

Arrays gradients_of(Trainer& trainer, const Sequential& model) {
  const std::map<std::string, Tensor> named = trainer.gradients();
  Arrays values;
  for (const Parameter& parameter : model.parameters()) values.push_back(download(named.at(parameter.name)));
  return values;
}

Arrays summed(Arrays first, const Arrays& second) {
  for (std::size_t i = 0; i < first.size(); ++i) first[i] = combined(first[i], second[i], std::plus());
  return first;
}

Architecture with_dropout_and_a_norm() {
  return {
      spec::linear(13, 40), spec::of(Kind::Tanh),
      spec::residual({spec::norm(Kind::LayerNorm, 40), spec::linear(40, 40), spec::of(Kind::Dropout, 0.3)}),
      spec::linear(40, 5)};
}

reference::ModelGradients in_pass(const reference::Model& model, const Problem& problem, std::int64_t pass) {
  return model.gradients(problem.loss, problem.inputs, problem.targets, problem.weights,
                         {.training = true, .step = pass});
}

HL_SUITE(BackwardTest, every_trainer());

TEST_P(BackwardTest, AddsEachPassWithANewDropoutMaskAndChangesNoWeight) {
  Problem problem = make_problem(with_dropout_and_a_norm(), CrossEntropy(), 50);
  problem.weights = random_.reals({50}, 0.5, 4.0);
  const Sequential model = problem.model(device());
  const Arrays start = parameters_of(model);
  Trainer trainer(model, problem.loss, SGD(), options(64));
  const reference::ModelGradients first = in_pass(problem.reference_model(trainer), problem, 0);
  const reference::ModelGradients second = in_pass(problem.reference_model(trainer), problem, 1);
  const double limit = problem.step_tolerance(precision());

  EXPECT_FALSE(trainer.backward(problem.dataset(device())).defined());
  EXPECT_TRUE(near(gradients_of(trainer, model), first.parameters, limit));
  trainer.backward(problem.dataset(device()));
  EXPECT_TRUE(near(gradients_of(trainer, model), summed(first.parameters, second.parameters), limit));
  EXPECT_NEAR(trainer.last_loss(), second.loss, limit * second.loss);
  EXPECT_EQ(trainer.steps(), 0);
  EXPECT_TRUE(equal(parameters_of(model), start));
}

TEST_P(BackwardTest, GivesTheInputsGradientFromTheSamePass) {
  Problem problem = make_problem(with_dropout_and_a_norm(), MSE(), 50);
  problem.weights = random_.reals({50}, 0.5, 4.0);
  const Sequential model = problem.model(device());
  Trainer trainer(model, problem.loss, SGD(), options(64));
  Dataset rows = problem.dataset(device());
  rows.inputs = rows.inputs * 4;
  rows.input_scale = 0.25F;
  const Tensor gradient = trainer.backward(rows, {.input_gradient = true});

  const reference::ModelGradients expected = in_pass(problem.reference_model(precision()), problem, 0);
  const double limit = problem.step_tolerance(precision());
  EXPECT_TRUE(is_packed(gradient, DType::F32, device()));
  EXPECT_TRUE(near(download(gradient), scaled(expected.input, 0.25), limit));
  EXPECT_TRUE(near(gradients_of(trainer, model), expected.parameters, limit));
}

TEST_P(BackwardTest, WithApplyItEqualsAStep) {
  const Problem problem = make_problem(with_dropout_and_a_norm(), MSE(), 30);
  const Dataset rows = problem.dataset(device());
  for (const double clip_norm : {0.0, 0.5}) {
    TrainerOptions own = options(32, Cosine{.steps = 6});
    own.clip_norm = clip_norm;
    own.average_decay = 0.5;
    own.frozen = {"0.bias"};
    const Sequential whole = problem.model(device());
    const Sequential halves = problem.model(device());
    Trainer stepping(whole, MSE(), AdamW{.eps = 1e-2}, own);
    Trainer applying(halves, MSE(), AdamW{.eps = 1e-2}, own);
    for (int i = 0; i < 4; ++i) {
      stepping.step(rows);
      applying.backward(rows);
      applying.apply();
    }
    const double limit = problem.step_tolerance(precision());
    EXPECT_EQ(applying.steps(), 4);
    EXPECT_FALSE(applying.gradients().contains("0.bias"));
    EXPECT_TRUE(near(problem.change(halves), problem.change(whole), limit));
    EXPECT_TRUE(near(problem.change(applying.average()), problem.change(stepping.average()), limit));
    for (const auto& [name, gradient] : applying.gradients())
      EXPECT_TRUE(equal(gradient, filled(gradient.shape(), 0))) << name;
  }
}

TEST_P(BackwardTest, AccumulatedHalvesMakeTheWholeBatch) {
  const Problem problem = make_problem(chain({13, 37, 24, 5}, Kind::Tanh), CrossEntropy(), 64);
  const SGD sgd{.lr = 1024.0};
  const Sequential model = problem.model(device());
  Trainer trainer(model, problem.loss, sgd, options(32));
  trainer.backward(problem.rows(0, 32).dataset(device()));
  trainer.backward(problem.rows(32, 64).dataset(device()));
  trainer.apply(0.5);

  reference::Trainer expected = problem.reference_trainer(trainer, sgd);
  expected.step(problem.inputs, problem.targets);
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters),
                   problem.step_tolerance(precision())));
}

TEST_P(BackwardTest, AStepTakesInWhatWasLeftAndTheViewsCanBeWritten) {
  const Problem problem = make_problem(chain({13, 37, 5}, Kind::Tanh), MSE(), 20);
  const Sequential model = problem.model(device());
  Trainer trainer(model, MSE(), SGD{.lr = 1.0}, options(32));
  const std::map<std::string, Tensor> views = trainer.gradients();
  trainer.backward(problem.dataset(device()));
  for (const auto& [name, view] : views) view.fill(0.5);
  trainer.step(problem.dataset(device()));

  Arrays expected = in_pass(problem.reference_model(trainer), problem, 1).parameters;
  for (Array& gradient : expected) gradient = mapped(gradient, [](double own) { return -own - 0.5; });
  EXPECT_TRUE(near(problem.change(model), expected, problem.step_tolerance(precision())));
}

TEST_P(BackwardTest, AGradientThatIsNotFiniteChangesNothing) {
  const Problem problem = make_problem(chain({13, 37, 5}, Kind::Tanh), MSE(), 20);
  const Sequential model = problem.model(device());
  const Arrays start = parameters_of(model);
  Trainer trainer(model, MSE(), Adam(), options(32));
  trainer.backward(problem.dataset(device()));
  trainer.gradients().at("2.bias").slice(0, 4, 5).fill(kInfinity);
  trainer.apply();
  EXPECT_ERROR(NonFiniteLoss, trainer.last_loss(), "gradient", "step 1");
  EXPECT_TRUE(equal(parameters_of(model), start));

  const Dataset rows = problem.dataset(device());
  trainer.backward(rows);
  trainer.backward(rows.inputs, rows.targets * kNaN);
  EXPECT_ERROR(NonFiniteLoss, trainer.last_loss(), "loss", "step 1");
  EXPECT_TRUE(equal(trainer.gradients().at("2.bias"), filled({5}, 0)));
  trainer.step(rows);
  EXPECT_EQ(trainer.steps(), 1);
}

TEST_P(BackwardTest, FitRefusesToLoseGradients) {
  const Problem problem = make_problem(chain({13, 37, 5}, Kind::Tanh), MSE(), 20);
  const Dataset rows = problem.dataset(device());
  Trainer trainer(problem.model(device()), MSE(), SGD(), options(32));
  trainer.backward(rows);
  EXPECT_ERROR(ValueError, trainer.fit(rows), "fit", "apply", "clear_gradients");
  EXPECT_ERROR(ValueError, trainer.apply(kNaN), "apply", "scale");
  EXPECT_ERROR(ShapeError, trainer.backward(zeros({33, 13}), zeros({33, 5})), "backward", "32");
  trainer.clear_gradients();
  EXPECT_TRUE(equal(trainer.gradients().at("2.bias"), filled({5}, 0)));
  EXPECT_EQ(trainer.fit(rows).steps, 1);
}

HL_SUITE(BackwardOfAnyModelTest, layerwise_trainers());

TEST_P(BackwardOfAnyModelTest, EachPassMovesTheRunningStatistics) {
  const Architecture layers{spec::embedding(4, {{1, 6, 3}}), spec::linear(6, 16, false),
                            spec::norm(Kind::BatchNorm, 16), spec::of(Kind::Tanh), spec::linear(16, 2)};
  const Problem problem = make_problem(layers, MSE(), 40);
  const Sequential whole = problem.model(device());
  const Sequential halves = problem.model(device());
  Trainer(whole, MSE(), SGD{.lr = 8.0}, options(40)).step(problem.dataset(device()));
  Trainer trainer(halves, MSE(), SGD{.lr = 8.0}, options(40));
  trainer.backward(problem.dataset(device()));
  EXPECT_TRUE(equal(parameters_of(halves)[4], parameters_of(whole)[4]));
  EXPECT_FALSE(trainer.gradients().contains("2.running_mean"));
  trainer.apply();
  EXPECT_TRUE(equal(parameters_of(halves), parameters_of(whole)));
}

HL_SUITE(BackwardOnEachDeviceTest, every_device());

// The decoder's mask is drawn in its own pass, and the encoder's is the one that `forward` saw.
TEST_P(BackwardOnEachDeviceTest, GradientsPassBetweenTwoModelsWithDropout) {
  const Problem front =
      make_problem({spec::linear(6, 24), spec::of(Kind::Dropout, 0.5), spec::linear(24, 8)}, MSE(), 30);
  Problem back = make_problem({spec::of(Kind::Dropout, 0.5), spec::linear(8, 3)}, MSE(), 30);
  const TrainerOptions own{.batch = 30, .device = device(), .precision = Precision::FP32};
  const Sequential encoder = front.model(device());
  Trainer first(encoder, GivenGradient(), SGD(), own);
  Trainer second(back.model(device()), MSE(), SGD(), own);
  const Tensor inputs = put(front.inputs);
  first.backward(inputs, second.backward(first.forward(inputs), put(back.targets), {.input_gradient = true}));

  Problem whole = front;
  whole.targets = back.targets;
  whole.start.layers.insert(whole.start.layers.end(), back.start.layers.begin(), back.start.layers.end());
  whole.start.parameters.insert(whole.start.parameters.end(), back.start.parameters.begin(),
                                back.start.parameters.end());
  Arrays expected = in_pass(whole.start, whole, 0).parameters;
  expected.resize(4);
  EXPECT_TRUE(near(gradients_of(first, encoder), expected, whole.step_tolerance(Precision::FP32)));
}

// Its gradient is made a slab at a time.
TEST_P(BackwardOnEachDeviceTest, ALargeModelGivesItsWholeGradient) {
  const Sequential whole{Linear(2100, 4100), Tanh(), Linear(4100, 3)};
  whole.initialize(1, device());
  const Sequential halves = whole.clone();
  const Dataset rows{Tensor::normal({4, 2100}, 2, device()), Tensor::normal({4, 3}, 3, device())};
  const TrainerOptions own{.batch = 4, .device = device(), .executor = Executor::Eager};
  Trainer(whole, MSE(), SGD{.lr = 1.0}, own).step(rows);
  Trainer trainer(halves, MSE(), SGD{.lr = 1.0}, own);
  trainer.backward(rows);
  EXPECT_GT(max(trainer.gradients().at("0.weight").slice(0, 4099, 4100)).item(), 0.0);
  trainer.apply();
  for (std::size_t i = 0; i < 4; ++i) {
    const Tensor difference = halves.parameters()[i].value - whole.parameters()[i].value;
    EXPECT_EQ(max(difference * difference).item(), 0.0) << i;
  }
}

}  // namespace
}  // namespace hl::test
