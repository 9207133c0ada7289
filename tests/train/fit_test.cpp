// What `fit` reports, its callbacks, stopping, and repeating.
#include <atomic>
#include <thread>
#include <utility>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// Adam and shuffling, so that a run has every kind of state.
struct Training {
  explicit Training(std::int64_t rows = 83, std::int64_t batch = 16, std::uint64_t seed = 0)
      : problem(make_problem(chain({16, 40, 24, 5}, Kind::ReLU), CrossEntropy(), rows)),
        data(problem.dataset(TargetTest::device())),
        model(make_model(problem.start.layers)),
        trainer(model, CrossEntropy(), Adam{.lr = 0.01}, TargetTest::options(batch, Constant(), seed)) {}

  Problem problem;
  Dataset data;
  Sequential model;
  Trainer trainer;
};

HL_SUITE(FitTest, every_trainer());

TEST_P(FitTest, CountsEpochsAndStepsOverTheTrainersLife) {
  Training run;
  const FitResult first = run.trainer.fit(run.data, {.epochs = 2});
  const FitResult second = run.trainer.fit(run.data);
  ASSERT_EQ(first.epochs.size(), 2U);
  ASSERT_EQ(second.epochs.size(), 1U);
  EXPECT_EQ((Shape{first.epochs[0].number, first.epochs[1].number, second.epochs[0].number}),
            (Shape{1, 2, 3}));
  EXPECT_EQ((Shape{first.steps, second.steps, run.trainer.steps()}), (Shape{12, 6, 18}));
  EXPECT_FALSE(first.stopped);
  EXPECT_GT(first.seconds, 0);
  EXPECT_GE(first.setup_seconds, 0);
}

TEST_P(FitTest, LearnsItsRowsByHeart) {
  Training run;
  const FitResult result = run.trainer.fit(run.data, {.epochs = 25});
  EXPECT_LT(result.epochs.back().loss, result.epochs.front().loss / 10);
  EXPECT_GT(run.trainer.evaluate(run.data).accuracy, 0.95);
}

TEST_P(FitTest, WeighsAnEpochsLossByRows) {
  const Array targets{{5, 1}, {1, 1, 2, 2, 10}};
  const Problem problem = zero_problem(chain({1, 8, 1}, Kind::Tanh, false), MSE(), targets, targets);
  Trainer trainer(problem.model(device()), MSE(), SGD(), options(2));
  const FitResult result = trainer.fit(problem.dataset(device()), {.epochs = 2, .shuffle = false});
  EXPECT_NEAR(result.epochs.at(0).loss, 22, 1e-5);
  EXPECT_NEAR(result.epochs.at(1).loss, 22, 1e-5);
  EXPECT_NEAR(trainer.last_loss(), 100, 1e-5);
}

TEST_P(FitTest, TakesOtherDataInEachCall) {
  const Problem problem = make_problem(chain({16, 24, 5}, Kind::Tanh), MSE(), 120);
  const SGD sgd{.lr = 0.02, .momentum = 0.5};
  const Sequential model = problem.model(device());
  Trainer trainer(model, MSE(), sgd, options(8));
  reference::Trainer expected = problem.reference_trainer(precision(), sgd);
  // The same count twice, then fewer than a batch, then more.
  for (const auto& [begin, end] : {std::pair{0, 19}, {19, 38}, {38, 43}, {43, 120}}) {
    const Problem part = problem.rows(begin, end);
    const Dataset data = part.dataset(device());
    const auto scale = static_cast<float>(1 << (begin % 3));
    trainer.fit({data.inputs / scale, data.targets, scale}, {.shuffle = false});
    expected.epoch(part.inputs, part.targets, 8);
  }
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters),
                   problem.run_tolerance(precision())));
}

TEST_P(FitTest, LeavesTheDataAlone) {
  Training run;
  run.trainer.fit(run.data);
  EXPECT_TRUE(equal(run.data.inputs, run.problem.inputs));
  EXPECT_TRUE(equal(run.data.targets, run.problem.targets));
}

TEST_P(FitTest, CallsBackOnTheCallingThread) {
  Training run;
  const std::thread::id caller = std::this_thread::get_id();
  std::vector<Epoch> epochs;
  Progress latest;
  const auto on_epoch = [&](const Epoch& epoch) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    epochs.push_back(epoch);
  };
  const auto on_progress = [&](const Progress& progress) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_GE(progress.steps_done, latest.steps_done);
    EXPECT_EQ(progress.steps, 18);
    latest = progress;
  };
  run.trainer.fit(run.data);
  const FitResult result =
      run.trainer.fit(run.data, {.epochs = 3, .on_epoch = on_epoch, .on_progress = on_progress});
  EXPECT_EQ(latest.steps_done, 18);
  EXPECT_EQ(latest.loss, run.trainer.last_loss());
  ASSERT_EQ(epochs.size(), 3U);
  for (std::size_t i = 0; i < epochs.size(); ++i) {
    EXPECT_EQ(epochs[i].number, result.epochs.at(i).number);
    EXPECT_EQ(epochs[i].loss, result.epochs.at(i).loss);
  }
}

TEST_P(FitTest, CallbacksMayEvaluateAndPredictWithoutDisturbingTheTraining) {
  Training watched;
  const Dataset held_out = watched.problem.rows(3, 40).dataset(device());
  std::vector<double> losses;
  watched.trainer.fit(
      watched.data,
      {.epochs = 3,
       .on_epoch = [&](const Epoch&) { losses.push_back(watched.trainer.evaluate(held_out).loss); },
       .on_progress = [&](const Progress&) { (void)watched.trainer.predict(held_out); }});
  Training alone;
  ASSERT_EQ(losses.size(), 3U);
  for (const double loss : losses) {
    alone.trainer.fit(alone.data);
    EXPECT_EQ(alone.trainer.evaluate(held_out).loss, loss);
  }
  EXPECT_TRUE(equal(parameters_of(watched.model), parameters_of(alone.model)));
}

TEST_P(FitTest, GoesOnAfterACallbackThrows) {
  Training interrupted;
  const auto refuse = [](const Epoch&) { throw DataError("from the callback"); };
  EXPECT_ERROR(DataError, interrupted.trainer.fit(interrupted.data, {.epochs = 3, .on_epoch = refuse}),
               "from the callback");
  interrupted.trainer.fit(interrupted.data);
  Training whole;
  whole.trainer.fit(whole.data, {.epochs = 2});
  EXPECT_TRUE(equal(parameters_of(interrupted.model), parameters_of(whole.model)));
}

// The expectations hold wherever the stop falls. Epochs of 505 steps make it likely to fall within one.
TEST_P(FitTest, StopsAndLaterFinishesTheEpoch) {
  Training cut(1009, 2);
  std::atomic<bool> stop = false;
  const FitResult first = cut.trainer.fit(
      cut.data, {.epochs = 100, .on_progress = [&](const Progress&) { stop = true; }, .stop = &stop});
  ASSERT_TRUE(first.stopped);
  const auto finished = static_cast<std::int64_t>(first.epochs.size());
  EXPECT_EQ(first.steps / 505, finished);
  EXPECT_EQ(cut.trainer.steps(), first.steps);

  const FitResult second = cut.trainer.fit(cut.data);
  EXPECT_FALSE(second.stopped);
  EXPECT_EQ(first.steps + second.steps, 505 * (finished + 1));
  ASSERT_EQ(second.epochs.size(), 1U);
  EXPECT_EQ(second.epochs[0].number, finished + 1);

  Training whole(1009, 2);
  EXPECT_EQ(second.epochs[0].loss,
            whole.trainer.fit(whole.data, {.epochs = finished + 1}).epochs.back().loss);
  EXPECT_TRUE(equal(parameters_of(cut.model), parameters_of(whole.model)));
}

TEST_P(FitTest, StopsWithoutCallbacks) {
  Training run;
  const std::atomic<bool> stop = true;
  const FitResult result = run.trainer.fit(run.data, {.epochs = 10'000, .stop = &stop});
  EXPECT_TRUE(result.stopped);
  EXPECT_LT(result.steps, 60'000);
  EXPECT_EQ(run.trainer.steps(), result.steps);
}

TEST_P(FitTest, ASeedRepeatsBitForBit) {
  const auto trained = [](std::uint64_t seed) {
    Training run(2500, 1024, seed);
    const double loss = run.trainer.fit(run.data, {.epochs = 2}).epochs.back().loss;
    Arrays result = parameters_of(run.model);
    result.push_back(filled({}, loss));
    return result;
  };
  const Arrays first = trained(3);
  EXPECT_TRUE(equal(trained(3), first));
  EXPECT_FALSE(equal(trained(4), first));
}

TEST_P(FitTest, AMovedTrainerGoesOn) {
  Training moved;
  moved.trainer.fit(moved.data);
  Trainer holder = std::move(moved.trainer);
  Training other;
  other.trainer.fit(other.data, {.epochs = 2});
  other.trainer = std::move(holder);
  EXPECT_EQ(other.trainer.fit(moved.data).epochs.at(0).number, 2);
  EXPECT_TRUE(equal(parameters_of(moved.model), parameters_of(other.model)));
}

TEST_P(FitTest, TwoThreadsOnTwoStreamsDoNotDisturbEachOther) {
  const auto trained = [](std::uint64_t seed) {
    const StreamScope scope(Stream{device()});
    Training run(83, 16, seed);
    for (int call = 0; call < 3; ++call) {
      run.trainer.fit(run.data, {.epochs = 2});
      run.trainer.step(run.data.inputs.slice(0, 0, 5 + call), run.data.targets.slice(0, 0, 5 + call));
    }
    return Arrays{download(run.trainer.predict(run.data))};
  };
  const std::vector<Arrays> alone{trained(0), trained(1)};
  const auto repeat = [&](std::uint64_t seed) {
    EXPECT_NO_THROW(EXPECT_TRUE(equal(trained(seed), alone[seed])));
  };
  const std::jthread first(repeat, 0);
  const std::jthread second(repeat, 1);
}

}  // namespace
}  // namespace hl::test
