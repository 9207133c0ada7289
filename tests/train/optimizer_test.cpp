// Many steps of each optimizer and schedule against the reference.
#include <variant>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// Three epochs of six steps, the last of each on three rows. Tanh has no kink at which two runs could part.
void expect_run_matches(const Optimizer& optimizer, const Schedule& schedule = Constant(),
                        const Shape& widths = {13, 37, 24, 5}) {
  for (const Loss& loss : {Loss(CrossEntropy()), Loss(MSE())}) {
    const Problem problem = make_problem(chain(widths, Kind::Tanh), loss, 83);
    SCOPED_TRACE(problem.description());
    const Sequential model = problem.model(TargetTest::device());
    Trainer trainer(model, loss, optimizer, TargetTest::options(16, schedule));
    const FitResult result = trainer.fit(problem.dataset(trainer.device()), {.epochs = 3, .shuffle = false});
    ASSERT_EQ(result.epochs.size(), 3U);

    reference::Trainer expected = problem.reference_trainer(trainer, optimizer, schedule);
    const double limit = problem.run_tolerance(trainer.precision());
    for (const Epoch& epoch : result.epochs) {
      const double epoch_loss = expected.epoch(problem.inputs, problem.targets, 16);
      EXPECT_NEAR(epoch.loss, epoch_loss, limit * epoch_loss) << "epoch " << epoch.number;
    }
    EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters), limit));
  }
}

/// Adam divides by the gradient's size, so it magnifies the rounding of a small one unless eps is of the size
/// of that rounding.
double safe_eps() { return TargetTest::precision() == Precision::FP32 ? 1e-5 : 1e-2; }

/// Zero inputs give the first weights a gradient of exactly 0, which leaves weight decay to move them. No
/// product is involved, so the update rule and the schedule are checked to fp32's accuracy in any precision.
class Decay {
 public:
  Decay(const Optimizer& optimizer, const Schedule& schedule)
      : optimizer_(optimizer), trainer_(model_, MSE(), optimizer, TargetTest::options(2, schedule)) {}

  /// Four steps an epoch.
  void fit(std::int64_t epochs) { trainer_.fit(problem_.dataset(trainer_.device()), {.epochs = epochs}); }

  void step(int count) {
    const Dataset data = problem_.rows(0, 2).dataset(trainer_.device());
    for (int i = 0; i < count; ++i) trainer_.step(data.inputs, data.targets);
    EXPECT_GE(trainer_.steps(), count);
  }

  /// Compares the weights' change with that of `steps` reference steps from `start`.
  [[nodiscard]] testing::AssertionResult matches(const Schedule& schedule, int steps,
                                                 const Array& start) const {
    reference::Trainer expected = problem_.reference_trainer(Precision::FP32, optimizer_, schedule);
    expected.model().parameters[0] = start;
    for (int i = 0; i < steps; ++i) expected.step(problem_.inputs, problem_.targets);
    return near(difference(weights(), start), difference(expected.model().parameters[0], start),
                4 * tolerance(Precision::FP32));
  }

  [[nodiscard]] testing::AssertionResult matches(const Schedule& schedule, int steps) const {
    return matches(schedule, steps, problem_.start.parameters[0]);
  }

  [[nodiscard]] Array weights() const { return parameters_of(model_)[0]; }

 private:
  Problem problem_ = make_problem(chain({7, 37, 3}, Kind::Tanh), MSE(), filled({7, 7}, 0));
  Sequential model_ = problem_.model(TargetTest::device());
  Optimizer optimizer_;
  Trainer trainer_;
};

constexpr SGD kDecayingSgd{.lr = 0.03, .weight_decay = 1.5};

HL_SUITE(OptimizerTest, every_trainer());

TEST_P(OptimizerTest, PlainSgdMatchesTheReference) { expect_run_matches(SGD{.lr = 0.03}); }

TEST_P(OptimizerTest, SgdWithMomentumAndDecayMatchesTheReference) {
  expect_run_matches(SGD{.lr = 0.01, .momentum = 0.8, .weight_decay = 0.05}, Cosine{.steps = 18});
}

TEST_P(OptimizerTest, AdamMatchesTheReference) {
  expect_run_matches(Adam{.lr = 3e-3, .eps = safe_eps()}, Constant(), {32, 128, 8});
}

TEST_P(OptimizerTest, AdamWithOtherSettingsMatchesTheReference) {
  expect_run_matches(Adam{.lr = 5e-3, .beta1 = 0.6, .beta2 = 0.9, .eps = safe_eps(), .weight_decay = 0.05},
                     Cosine{.steps = 12, .floor = 0.2});
}

TEST_P(OptimizerTest, ReluTrainingTracksTheReferenceLoss) {
  const Problem problem = make_problem(chain({32, 128, 64, 10}, Kind::ReLU), CrossEntropy(), 200);
  const SGD sgd{.lr = 0.01, .momentum = 0.5};
  Trainer trainer(problem.model(device()), problem.loss, sgd, options(32));
  reference::Trainer expected = problem.reference_trainer(trainer, sgd);
  const FitResult result = trainer.fit(problem.dataset(device()), {.epochs = 4, .shuffle = false});
  ASSERT_EQ(result.epochs.size(), 4U);
  for (const Epoch& epoch : result.epochs) {
    // A flipped sign changes one unit's gradient for one row. The loss hardly shows it, but fp32 would.
    const double loss = expected.epoch(problem.inputs, problem.targets, 32);
    EXPECT_NEAR(epoch.loss, loss, (problem.run_tolerance(precision()) + 1e-3) * loss);
  }
}

TEST_P(OptimizerTest, UpdateRulesAreExact) {
  const std::vector<Optimizer> optimizers{
      kDecayingSgd, SGD{.lr = 0.01, .momentum = 0.9, .weight_decay = 0.5},
      Adam{.lr = 0.01, .weight_decay = 0.1},
      Adam{.lr = 0.01, .beta1 = 0.5, .beta2 = 0.8, .eps = 0.02, .weight_decay = 0.1},
      Adam{.lr = 0.01, .beta1 = 0, .beta2 = 0, .eps = 0.1, .weight_decay = 0.1}};
  for (std::size_t i = 0; i < optimizers.size(); ++i) {
    Decay run(optimizers[i], Constant());
    run.fit(2);
    EXPECT_TRUE(run.matches(Constant(), 8)) << "optimizer " << i;
  }
}

TEST_P(OptimizerTest, AdamLeavesAWeightWithoutGradientAlone) {
  Decay run(Adam{}, Constant{});
  const Array start = run.weights();
  run.fit(1);
  EXPECT_TRUE(equal(run.weights(), start));
}

TEST_P(OptimizerTest, CosineCountsOverTheTrainersLifeAndRestsOnItsFloor) {
  const Cosine cosine{.steps = 11, .floor = 0.25};
  Decay run(kDecayingSgd, cosine);
  run.step(3);
  EXPECT_TRUE(run.matches(cosine, 3));
  run.fit(1);
  EXPECT_TRUE(run.matches(cosine, 7));
  run.fit(2);
  run.step(2);
  EXPECT_TRUE(run.matches(cosine, 17));
}

TEST_P(OptimizerTest, CosineWithoutStepsSpansEachFit) {
  Decay run(kDecayingSgd, Cosine());
  run.fit(3);
  EXPECT_TRUE(run.matches(Cosine{.steps = 12}, 12));
  const Array start = run.weights();
  run.fit(1);
  EXPECT_TRUE(run.matches(Cosine{.steps = 4}, 4, start));
  EXPECT_ERROR(ValueError, run.step(1), "step", "Cosine|cosine");
}

}  // namespace
}  // namespace hl::test
