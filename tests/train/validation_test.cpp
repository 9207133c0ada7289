// Validation, early stopping, the moving average, and taking up a fit that was stopped.
#include <atomic>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// The output is the last bias. Each epoch is one step, which takes it to 16, 20, 21, 21.25 and so on.
struct Staircase {
  explicit Staircase(double average_decay = 0)
      : trainer(model, L1(), SGD{.lr = 16}, options(average_decay)) {}

  static TrainerOptions options(double average_decay) {
    TrainerOptions own = TargetTest::options(1, StepDecay{.every = 1, .gamma = 0.25});
    own.average_decay = average_decay;
    return own;
  }

  FitResult fit(std::int64_t epochs, std::int64_t patience, double validation_target = 19) {
    const Dataset validation{data.inputs, TargetTest::put(filled({1, 1}, validation_target))};
    return trainer.fit(data,
                       {.epochs = epochs, .validation = validation.to(Device::cpu()), .patience = patience});
  }

  [[nodiscard]] double bias() const { return parameters_of(model)[3].values[0]; }

  static testing::AssertionResult has_losses(const FitResult& result, const std::vector<double>& expected) {
    std::vector<double> losses;
    losses.reserve(result.epochs.size());
    for (const Epoch& epoch : result.epochs)
      losses.push_back(epoch.validation ? epoch.validation->loss : kNaN);
    return each_near({{std::ssize(losses)}, losses}, {{std::ssize(expected)}, expected}, 0, kSlack);
  }

  static constexpr double kSlack = 20 * tolerance(DType::F32);
  Problem problem = zero_problem(chain({1, 8, 1}, Kind::ReLU), L1(), filled({1, 1}, 0), filled({1, 1}, 100));
  Dataset data = problem.dataset(TargetTest::device());
  Sequential model = problem.model(TargetTest::device());
  Trainer trainer;
};

HL_SUITE(ValidationTest, every_trainer());

TEST_P(ValidationTest, WithoutPatienceTheLastWeightsStay) {
  Staircase run;
  const FitResult result = run.fit(3, 0);
  EXPECT_TRUE(Staircase::has_losses(result, {3, 1, 2}));
  EXPECT_FALSE(result.best.has_value());
  EXPECT_NEAR(run.bias(), 21, Staircase::kSlack);
  EXPECT_FALSE(run.trainer.fit(run.data).epochs.at(0).validation.has_value());
}

TEST_P(ValidationTest, TheBestWeightsReturnWhenTheEpochsRunOutFirst) {
  Staircase run;
  const FitResult result = run.fit(3, 5);
  EXPECT_TRUE(Staircase::has_losses(result, {3, 1, 2}));
  EXPECT_EQ(result.best.value_or(Epoch()).number, 2);
  EXPECT_NEAR(run.bias(), 20, Staircase::kSlack);
  EXPECT_NEAR(run.trainer.predict(run.data).item(), 20, Staircase::kSlack);
}

TEST_P(ValidationTest, TrainingEndsWhenPatienceRunsOutAndTheNextFitStartsAfresh) {
  Staircase run;
  const FitResult result = run.fit(100, 2);
  EXPECT_TRUE(Staircase::has_losses(result, {3, 1, 2, 2.25}));
  EXPECT_EQ(result.steps, 4);
  EXPECT_FALSE(result.stopped);
  EXPECT_NEAR(run.bias(), 20, Staircase::kSlack);

  const FitResult next = run.fit(96, 1, 0);
  EXPECT_TRUE(Staircase::has_losses(next, {20.0625, 20.078125}));
  EXPECT_EQ(next.best.value_or(Epoch()).number, 5);
}

TEST_P(ValidationTest, ValidatesTheAverageAndTrainsTheLiveWeights) {
  Staircase run(0.5);
  EXPECT_TRUE(equal(parameters_of(run.trainer.average()), run.problem.start.parameters));
  EXPECT_TRUE(Staircase::has_losses(run.fit(3, 0), {3, 1, 0.5}));
  EXPECT_NEAR(run.bias(), 21, Staircase::kSlack);
  const Sequential average = run.trainer.average();
  run.trainer.fit(run.data);
  EXPECT_NEAR(parameters_of(average)[3].values[0], 19.5, Staircase::kSlack);

  Staircase patient(0.5);
  EXPECT_TRUE(Staircase::has_losses(patient.fit(9, 1), {3, 1, 0.5, 1.375}));
  EXPECT_NEAR(patient.bias(), 19.5, Staircase::kSlack);
}

/// Overfits, so that the best epoch is an early one.
struct Resumable {
  static constexpr std::int64_t kEpochs = 8;

  static TrainerOptions options(const Schedule& schedule) {
    TrainerOptions own = TargetTest::options(4, schedule, 3);
    own.warmup = 70;
    own.average_decay = 0.9;
    return own;
  }

  explicit Resumable(const Schedule& schedule = Cosine())
      : trainer(model, CrossEntropy(), AdamW{.lr = 0.02}, options(schedule)) {}

  FitResult fit(FitOptions own) {
    own.validation = problem.rows(203, 260).dataset(TargetTest::device());
    own.patience = 4;
    return trainer.fit(data, own);
  }

  Problem problem = make_problem(
      {spec::linear(13, 64), spec::of(Kind::GELU), spec::of(Kind::Dropout, 0.1), spec::linear(64, 5)},
      CrossEntropy(), 260);
  Dataset data = problem.rows(0, 203).dataset(TargetTest::device());
  Sequential model = problem.model(TargetTest::device());
  Trainer trainer;
};

TEST_P(ValidationTest, AStoppedFitTakenUpWithTheEpochsLeftGivesTheSameBits) {
  Resumable whole;
  const FitResult expected = whole.fit({.epochs = Resumable::kEpochs});
  const std::int64_t best = expected.best.value_or(Epoch()).number;
  ASSERT_TRUE(best >= 1 && best <= 3) << best;

  // The first stop usually comes within an epoch. The second comes after the best one, which must be
  // remembered.
  for (const bool early : {true, false}) {
    SCOPED_TRACE(early);
    Resumable cut;
    std::atomic<bool> stop = false;
    const FitResult first =
        cut.fit({.epochs = Resumable::kEpochs,
                 .on_epoch = [&](const Epoch& epoch) { stop = stop || epoch.number > best; },
                 .on_progress = [&](const Progress& /*progress*/) { stop = stop || early; },
                 .stop = &stop});
    ASSERT_TRUE(first.stopped);
    const FitResult second = cut.fit({.epochs = Resumable::kEpochs - std::ssize(first.epochs)});
    EXPECT_EQ(first.steps + second.steps, expected.steps);
    EXPECT_EQ(second.epochs.back().loss, expected.epochs.back().loss);
    EXPECT_EQ(second.best.value_or(Epoch()).number, best);
    EXPECT_TRUE(equal(parameters_of(cut.model), parameters_of(whole.model)));
    EXPECT_TRUE(equal(parameters_of(cut.trainer.average()), parameters_of(whole.trainer.average())));
  }
}

TEST_P(ValidationTest, TwoCallsEqualOneAndValidationDisturbsNothing) {
  Resumable once(Cosine{.steps = 102});
  Resumable twice(Cosine{.steps = 102});
  once.trainer.fit(once.data, {.epochs = 2});
  for (int call = 0; call < 2; ++call) twice.trainer.fit(twice.data, {.validation = twice.data});
  EXPECT_TRUE(equal(parameters_of(twice.model), parameters_of(once.model)));
  EXPECT_TRUE(equal(parameters_of(twice.trainer.average()), parameters_of(once.trainer.average())));
}

}  // namespace
}  // namespace hl::test
