// Whole steps and short runs of models that hold every layer, loss and training option, against the
// reference. Each model holds many features, because `fused` compiles once for each.
#include "support/test.hpp"

namespace hl::test {
namespace {

/// Some of them are 0.
Problem with_row_weights(Problem problem) {
  problem.weights = scaled(Random(7).integers({problem.inputs.shape[0]}, 0, 8), 0.75);
  problem.weights.values.back() = 2;
  return problem;
}

/// A rule that divides by the gradient's size magnifies its rounding, unless eps is as large as that.
double eps_above_rounding() { return TargetTest::precision() == Precision::FP32 ? 1e-5 : 1e-2; }

Architecture table_layers() {
  return {spec::linear(13, 72), spec::norm(Kind::LayerNorm, 72),
          spec::of(Kind::GELU), spec::of(Kind::Dropout, 0.2),
          spec::linear(72, 37), spec::norm(Kind::RMSNorm, 37),
          spec::of(Kind::SiLU), spec::linear(37, 5)};
}

Architecture residual_layers() {
  return {spec::linear(13, 40),
          spec::residual({spec::norm(Kind::LayerNorm, 40), spec::linear(40, 67), spec::of(Kind::GELU),
                          spec::of(Kind::Dropout, 0.1), spec::linear(67, 40)}),
          spec::residual({spec::linear(40, 40, false), spec::of(Kind::Tanh)}), spec::linear(40, 3)};
}

Architecture softmax_layers() {
  return {spec::linear(13, 9),     spec::of(Kind::LogSoftmax), spec::linear(9, 37),
          spec::of(Kind::Softmax), spec::linear(37, 5),        spec::of(Kind::LogSoftmax)};
}

Architecture fourier_layers() {
  return {spec::fourier(3, 19), spec::linear(38, 64),      spec::of(Kind::Snake, 0.5),
          spec::linear(64, 24), spec::of(Kind::Sine, 0.5), spec::linear(24, 3)};
}

Architecture batch_norm_layers() {
  // A bias before BatchNorm has no gradient to compare.
  return {spec::embedding(6, {{1, 5, 3}, {4, 300, 2}}),
          spec::linear(9, 37, false),
          spec::norm(Kind::BatchNorm, 37),
          spec::of(Kind::Mish),
          spec::residual({spec::linear(37, 37, false), spec::norm(Kind::BatchNorm, 37, 1e-3, 0.5),
                          spec::of(Kind::Tanh), spec::of(Kind::Dropout, 0.2)}),
          spec::linear(37, 5)};
}

CrossEntropy soft_cross_entropy() { return {.label_smoothing = 0.1, .class_weights = {0.5, 2, 0, 1, 3}}; }

HL_SUITE(RecipeTest, every_trainer());

TEST_P(RecipeTest, AStepThroughKinksWithL1) {
  const Architecture layers{spec::linear(13, 37), spec::of(Kind::LeakyReLU, 0.2), spec::linear(37, 24),
                            spec::of(Kind::ELU, 0.7), spec::linear(24, 5)};
  expect_step_matches(clear_of_kinks(make_problem(layers, L1(), 43)), options(43));
}

TEST_P(RecipeTest, AStepThroughSmoothActivationsWithHuber) {
  const Architecture layers{spec::linear(13, 37),          spec::of(Kind::GELUTanh), spec::linear(37, 64),
                            spec::of(Kind::Softplus, 1.5), spec::linear(64, 24),     spec::of(Kind::Mish),
                            spec::of(Kind::Sigmoid),       spec::linear(24, 16),     spec::linear(16, 5),
                            spec::of(Kind::SiLU)};
  const Problem problem = make_problem(layers, Huber{2.0}, 43);
  expect_step_matches(problem, options(43));
  expect_step_matches(problem.rows(0, 1), options(43));
}

TEST_P(RecipeTest, AStepThroughNormsAndDropoutWithSmoothingAndWeights) {
  for (const CrossEntropy& loss : {soft_cross_entropy(), CrossEntropy{.label_smoothing = 0.2},
                                   CrossEntropy{.class_weights = {1, 0, 2, 0.5, 3}}}) {
    const Problem problem = make_problem(table_layers(), loss, 67);
    expect_step_matches(problem, options(67));
    expect_step_matches(with_row_weights(problem), options(67));
  }
}

TEST_P(RecipeTest, AStepThroughSoftmaxes) {
  expect_step_matches(with_row_weights(make_problem(softmax_layers(), CrossEntropy(), 43)), options(43));
}

TEST_P(RecipeTest, AStepThroughResidualsWithBinaryCrossEntropy) {
  const Problem problem = make_problem(residual_layers(), BinaryCrossEntropy{2.5}, 67);
  expect_step_matches(problem, options(67));
  expect_step_matches(with_row_weights(problem.rows(0, 19)), options(67));
}

TEST_P(RecipeTest, AStepThroughFourierFeaturesWithAUsersActivationAndLoss) {
  expect_step_matches(make_problem(fourier_layers(), CustomLoss(LogCosh()), 67), options(67));
}

TEST_P(RecipeTest, AStepThroughWideLayersWithAGivenGradient) {
  const Architecture layers{spec::of(Kind::Dropout, 0.25), spec::linear(67, 512),
                            spec::of(Kind::GELU),          spec::norm(Kind::LayerNorm, 512),
                            spec::linear(512, 300),        spec::of(Kind::Dropout, 0.5),
                            spec::of(Kind::Tanh),          spec::linear(300, 7)};
  expect_step_matches(make_problem(layers, GivenGradient(), 131), options(131));
}

TEST_P(RecipeTest, AdamWWithOneCycleAndAnAverage) {
  TrainerOptions own = options(16, OneCycle{.steps = 18, .divisor = 5, .final_divisor = 10});
  own.average_decay = 0.8;
  expect_epochs_match(with_row_weights(make_problem(table_layers(), soft_cross_entropy(), 87)),
                      AdamW{.lr = 4e-3, .eps = eps_above_rounding(), .weight_decay = 0.2}, own);
}

TEST_P(RecipeTest, NesterovWithStepDecayAndFrozenParameters) {
  TrainerOptions own = options(16, StepDecay{.every = 7, .gamma = 0.5});
  own.frozen = {"0", "1.0.weight", "1.4", "3.bias"};
  own.average_decay = 0.5;
  expect_epochs_match(make_problem(residual_layers(), BinaryCrossEntropy{2.5}, 83),
                      SGD{.lr = 0.02, .momentum = 0.8, .weight_decay = 0.05, .nesterov = true}, own);
}

TEST_P(RecipeTest, RMSpropWithAWarmupAndCosine) {
  TrainerOptions own = options(16, Cosine{.steps = 18, .floor = 0.1});
  own.warmup = 5;
  expect_epochs_match(
      make_problem(fourier_layers(), CustomLoss(LogCosh()), 81),
      RMSprop{.lr = 1e-3, .alpha = 0.9, .eps = eps_above_rounding(), .weight_decay = 0.02, .momentum = 0.5},
      own);
}

// Zero inputs leave the first weights to weight decay, so every precision is held to fp32's accuracy.
TEST_P(RecipeTest, UpdateRulesAndSchedulesAreExact) {
  const Problem problem = make_problem(chain({7, 37, 3}, Kind::Tanh), MSE(), filled({7, 7}, 0));
  const std::vector<std::pair<Optimizer, Schedule>> recipes{
      {AdamW{.lr = 0.05, .weight_decay = 1.5},
       OneCycle{.steps = 10, .rise = 0.45, .divisor = 4, .final_divisor = 3}},
      {RMSprop{.lr = 0.01, .alpha = 0.8, .eps = 0.02, .weight_decay = 0.1, .momentum = 0.5},
       StepDecay{5, 0.3}},
      {SGD{.lr = 0.02, .momentum = 0.9, .weight_decay = 0.5, .nesterov = true}, Constant()}};
  for (const auto& [optimizer, schedule] : recipes) {
    SCOPED_TRACE(optimizer.index());
    TrainerOptions own = options(2, schedule);
    own.warmup = 3;
    own.average_decay = 0.7;
    const Sequential model = problem.model(device());
    Trainer trainer(model, MSE(), optimizer, own);
    reference::Trainer expected(problem.start, MSE(), optimizer, own);
    for (int epoch = 0; epoch < 3; ++epoch) {
      trainer.fit(problem.dataset(device()));
      expected.epoch(problem.inputs, problem.targets, 2);
    }
    const double limit = 4 * tolerance(Precision::FP32);
    EXPECT_TRUE(near(problem.change(model)[0], problem.change(expected.model().parameters)[0], limit));
    EXPECT_TRUE(
        near(problem.change(trainer.average())[0], problem.change(expected.average().parameters)[0], limit));
  }
}

TEST_P(RecipeTest, ABatchThatWeighsNothingHasNoGradient) {
  Problem problem = make_problem(table_layers(), soft_cross_entropy(), 9);
  problem.weights = filled({9}, 0);
  const Sequential model = problem.model(device());
  Trainer trainer(model, problem.loss, SGD{.lr = 1}, options(67));
  trainer.step(problem.dataset(device()));
  EXPECT_EQ(trainer.last_loss(), 0);
  EXPECT_TRUE(equal(parameters_of(model), problem.start.parameters));
}

TEST_P(RecipeTest, ANegativeWeightInAStepIsAnErrorAndChangesNothing) {
  Problem problem = with_row_weights(make_problem(table_layers(), soft_cross_entropy(), 9));
  problem.weights.values[4] = -1;
  const Sequential model = problem.model(device());
  Trainer trainer(model, problem.loss, SGD{.lr = 1}, options(67));
  const Dataset data = problem.dataset(device());
  EXPECT_ERROR(NonFiniteLoss, (trainer.step(data), trainer.last_loss()), "step 1");
  EXPECT_TRUE(equal(parameters_of(model), problem.start.parameters));
}

TEST_P(RecipeTest, WeightsFollowTheirRowsThroughTheShuffle) {
  const Problem problem = with_row_weights(make_problem(softmax_layers(), CrossEntropy(), 43));
  Trainer trainer(problem.model(device()), problem.loss, SGD(), options(43));
  const double loss = problem.reference_model(trainer)
                          .gradients(problem.loss, problem.inputs, problem.targets, problem.weights)
                          .loss;
  EXPECT_NEAR(trainer.fit(problem.dataset(device())).epochs.at(0).loss, loss,
              problem.step_tolerance(precision()) * loss);
}

TEST_P(RecipeTest, ForwardAndInputGradientsMatchTheReferenceAndChangeNothing) {
  const Problem problem = with_row_weights(make_problem(residual_layers(), BinaryCrossEntropy{2.5}, 131));
  const Sequential model = problem.model(device());
  Trainer trainer(model, problem.loss, SGD(), options(67));
  // These calls compute in fp32, whatever the trainer's precision.
  const double limit = problem.step_tolerance(Precision::FP32);
  Dataset data = problem.dataset(device());
  EXPECT_TRUE(near(download(trainer.forward(data.inputs)),
                   problem.start.predict(problem.inputs, {.training = true}), limit));

  const Array upstream = random_.reals({131, 3}, -1, 1);
  EXPECT_TRUE(near(download(trainer.input_gradient(data.inputs, put(upstream))),
                   problem.start.gradients(GivenGradient(), problem.inputs, upstream).input, limit));

  const Array expected =
      problem.start.gradients(problem.loss, problem.inputs, problem.targets, problem.weights).input;
  EXPECT_TRUE(near(download(trainer.input_gradient(data)), expected, limit));
  data.inputs = data.inputs * 4;
  data.input_scale = 0.25F;
  EXPECT_TRUE(near(download(trainer.input_gradient(data.to(Device::cpu()))), scaled(expected, 0.25), limit));

  EXPECT_EQ(trainer.input_gradient(zeros({0, 13}), zeros({0, 3})).shape(), (Shape{0, 13}));
  EXPECT_ERROR(ShapeError, trainer.input_gradient(data.inputs, zeros({131, 2})), "[131, 3]", "[131, 2]");
  EXPECT_EQ(trainer.steps(), 0);
  EXPECT_TRUE(equal(parameters_of(model), problem.start.parameters));
}

TEST_P(RecipeTest, BinaryCrossEntropyServesLargeLogitsAndCountsAccuracy) {
  Problem problem = zero_problem(chain({1, 8, 4}, Kind::ReLU), BinaryCrossEntropy(), filled({2, 1}, 0),
                                 {{2, 4}, {1, 0, 0, 1, 1, 0, 1, 0}});
  problem.start.parameters[3].values = {0x1p27, -0x1p27, 0x1p27, -0x1p27};
  problem.weights = {{2}, {3, 1}};
  const Sequential model = problem.model(device());
  Trainer trainer(model, problem.loss, SGD{.lr = 0x1p20}, options(2));
  Dataset data = problem.dataset(device());
  data.targets = data.targets.to(DType::U8);
  const Metrics metrics = trainer.evaluate(data);
  EXPECT_NEAR(metrics.loss, 0.375 * 0x1p27, 0x1p27 * tolerance(DType::F32));
  EXPECT_EQ(metrics.accuracy, 0.625);
  trainer.step(data);
  EXPECT_NEAR(trainer.last_loss(), metrics.loss, 0x1p27 * tolerance(DType::F32));
  EXPECT_TRUE(near(problem.change(model)[3], {{4}, {0, 0, -0.1875 * 0x1p20, 0.1875 * 0x1p20}},
                   tolerance(precision())));
}

HL_SUITE(LayerwiseRecipeTest, layerwise_trainers());

TEST_P(LayerwiseRecipeTest, AStepThroughEmbeddingAndBatchNorm) {
  expect_step_matches(make_problem(batch_norm_layers(), CrossEntropy(), 67), options(67));
}

TEST_P(LayerwiseRecipeTest, ARunThroughEmbeddingAndBatchNorm) {
  TrainerOptions own = options(16);
  own.average_decay = 0.8;
  own.frozen = {"2"};
  expect_epochs_match(make_problem(batch_norm_layers(), MSE(), 91),
                      SGD{.lr = 0.03, .momentum = 0.5, .weight_decay = 0.1}, own);
}

TEST_P(LayerwiseRecipeTest, ClippingUsesOneNormOverWhatIsTrained) {
  // The first limit holds back every step, and the second none.
  for (const double limit : {0.25, 1e3}) {
    TrainerOptions own = options(16);
    own.clip_norm = limit;
    own.frozen = {"0.1.weight", "5.bias"};
    expect_epochs_match(with_row_weights(make_problem(batch_norm_layers(), MSE(), 91)),
                        SGD{.lr = limit < 1 ? 0.3 : 0.03, .weight_decay = 0.05}, own);
  }
}

TEST_P(LayerwiseRecipeTest, ResidualsMayNestAndStandAtEitherEnd) {
  const Architecture layers{
      spec::residual(
          {spec::linear(13, 13), spec::residual({spec::of(Kind::Dropout, 0.3), spec::linear(13, 13)})}),
      spec::linear(13, 2), spec::of(Kind::Tanh),
      spec::residual({spec::of(Kind::Dropout, 0.3), spec::of(Kind::SiLU)})};
  expect_step_matches(make_problem(layers, MSE(), 43), options(43));
}

TEST_P(LayerwiseRecipeTest, ABatchSoLargeThatBuffersAreReused) {
  expect_step_matches(with_row_weights(make_problem(table_layers(), soft_cross_entropy(), 7309)),
                      options(7309));
}

TEST_P(LayerwiseRecipeTest, AModelSoLargeThatItIsUpdatedInSlabs) {
  const Architecture layers{spec::linear(5, 2903, false), spec::norm(Kind::BatchNorm, 2903),
                            spec::linear(2903, 3001),     spec::norm(Kind::LayerNorm, 3001),
                            spec::of(Kind::GELU),         spec::linear(3001, 3)};
  expect_step_matches(with_row_weights(make_problem(layers, MSE(), 7)), options(7));
}

TEST_P(LayerwiseRecipeTest, ALastBatchOfOneRowJoinsTheOneBeforeUnderBatchNorm) {
  const Problem problem = make_problem(batch_norm_layers(), MSE(), 33);
  const Sequential model = problem.model(device());
  const SGD sgd{.lr = 0.1, .weight_decay = 0.5};
  Trainer trainer(model, MSE(), sgd, options(16));
  const FitResult result = trainer.fit(problem.dataset(device()), {.shuffle = false});
  EXPECT_EQ(result.steps, 2);

  reference::Trainer expected = problem.reference_trainer(trainer, sgd);
  const Problem first = problem.rows(0, 16);
  const Problem second = problem.rows(16, 33);
  double loss = 16 * expected.step(first.inputs, first.targets) / 33;
  loss += 17 * expected.step(second.inputs, second.targets) / 33;
  const double limit = problem.run_tolerance(precision());
  EXPECT_NEAR(result.epochs.at(0).loss, loss, limit * loss);
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters), limit));
  EXPECT_EQ(trainer.fit(problem.dataset(device()), {.epochs = 3}).steps, 6);
}

TEST_P(LayerwiseRecipeTest, OnlyAGoodStepMovesTheRunningStatistics) {
  Problem problem = make_problem(batch_norm_layers(), MSE(), 16);
  const Sequential model = problem.model(device());
  Trainer trainer(model, MSE(), SGD(), options(16));
  const Dataset good = problem.dataset(device());
  (void)trainer.forward(good.inputs);
  (void)trainer.evaluate(good);
  (void)trainer.input_gradient(good);
  for (Array* spoilt : {&problem.targets, &problem.inputs}) {
    spoilt->at(3, 0) = kNaN;
    const Dataset bad = problem.dataset(device());
    EXPECT_ERROR(NonFiniteLoss, (trainer.step(bad), trainer.step(good), trainer.last_loss()), "step 1");
    EXPECT_TRUE(equal(parameters_of(model), problem.start.parameters));
  }
  trainer.step(good);
  EXPECT_EQ(trainer.steps(), 1);
  ASSERT_EQ(model.parameters()[5].name, "2.running_mean");
  EXPECT_FALSE(equal(parameters_of(model)[5], problem.start.parameters[5]));
}

}  // namespace
}  // namespace hl::test
