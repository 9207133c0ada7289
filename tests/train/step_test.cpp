// `step` on the caller's own buffers and streams.
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

constexpr SGD kSgd{.lr = 0.02, .momentum = 0.5};

/// A trainer and the reference, stepped side by side.
struct Pair {
  explicit Pair(const Loss& loss) : problem(make_problem(chain({16, 40, 24, 5}, Kind::Tanh), loss, 128)) {}

  /// Steps the reference on some rows, and gives them as views that do not own their memory.
  Dataset take(std::int64_t begin, std::int64_t count) {
    const Problem part = problem.rows(begin, begin + count);
    loss_before = expected.step(part.inputs, part.targets);
    const auto view = [&](const Tensor& all) {
      const Tensor rows = all.slice(0, begin, begin + count);
      return Tensor::wrap(rows.raw_data(), rows.shape(), rows.dtype(), rows.device());
    };
    return {view(data.inputs), view(data.targets)};
  }

  void expect_agreement() {
    const double limit = problem.run_tolerance(trainer.precision());
    EXPECT_NEAR(trainer.last_loss(), loss_before, limit * loss_before);
    EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters), limit));
  }

  Problem problem;
  Dataset data = problem.dataset(TargetTest::device());
  Sequential model = problem.model(TargetTest::device());
  Trainer trainer{model, problem.loss, kSgd, TargetTest::options(16)};
  reference::Trainer expected = problem.reference_trainer(trainer, kSgd);
  double loss_before = 0.0;
};

HL_SUITE(StepTest, every_trainer());

TEST_P(StepTest, ANewTrainerHasNoLossAndNoSteps) {
  Pair pair(MSE{});
  EXPECT_TRUE(std::isnan(pair.trainer.last_loss()));
  EXPECT_EQ(pair.trainer.steps(), 0);
}

TEST_P(StepTest, FollowsChangingPointersAndRowCountsOnTheCallersStream) {
  const Stream own(device());
  for (const Loss& loss : {Loss(CrossEntropy()), Loss(MSE())}) {
    Pair pair(loss);
    Stream::current(device()).synchronize();
    std::int64_t begin = 0;
    for (const std::int64_t count : {16, 16, 7, 16, 1, 7, 15, 8, 16}) {
      const Dataset batch = pair.take(begin, count);
      pair.trainer.step(batch.inputs, batch.targets, Stream::wrap(own.handle(), device()));
      begin += count;
    }
    EXPECT_EQ(pair.trainer.steps(), 9);
    pair.expect_agreement();
  }
}

TEST_P(StepTest, ReadsOneBufferThatTheCallerRefillsInStreamOrder) {
  const StreamScope scope(Stream{device()});
  Pair pair(MSE{});
  const Dataset buffer{put(filled({16, 16}, kNaN)), put(filled({16, 5}, kNaN))};
  for (std::int64_t begin = 0; begin < 128; begin += 16) {
    const Dataset batch = pair.take(begin, 16);
    buffer.inputs.copy_from(batch.inputs);
    buffer.targets.copy_from(batch.targets);
    pair.trainer.step(buffer.inputs, buffer.targets);
    buffer.inputs.fill(kNaN);
  }
  pair.expect_agreement();
}

TEST_P(StepTest, ComesAfterEarlierStepsOnOtherStreams) {
  const std::vector<Stream> streams{Stream(device()), Stream(device()), Stream::current(device())};
  Pair pair(MSE{});
  Stream::current(device()).synchronize();
  std::vector<Dataset> batches;
  batches.reserve(12);
  for (std::int64_t i = 0; i < 12; ++i) batches.push_back(pair.take(9 * i, 16));
  for (std::size_t i = 0; i < batches.size(); ++i) {
    pair.trainer.step(batches[i].inputs, batches[i].targets, streams[(i + 2) % 3]);
  }
  const Array outputs = download(pair.trainer.predict(pair.data));
  EXPECT_TRUE(near(outputs, pair.expected.model().predict(pair.problem.inputs),
                   pair.problem.run_tolerance(precision())));
  pair.expect_agreement();
}

TEST_P(StepTest, FollowsChangingTypesAndLayouts) {
  Pair pair(CrossEntropy{});
  for (const DType dtype : kDTypes) {
    for (const Layout layout : kLayouts) {
      const Array inputs = random_.integers({11, 16}, 0, 2);
      const Array labels = sliced(pair.problem.targets, 0, 0, 11);
      pair.loss_before = pair.expected.step(inputs, labels);
      pair.trainer.step(put(inputs, dtype, layout),
                        put(labels, layout == Layout::Padded ? DType::U8 : DType::I32, layout));
    }
  }
  pair.expect_agreement();
}

TEST_P(StepTest, SeesParametersEditedBetweenSteps) {
  Pair pair(MSE{});
  const std::vector<Parameter> views = pair.model.parameters();
  for (std::size_t i = 0; i < views.size(); ++i) {
    Array& parameter = pair.expected.model().parameters[i];
    const Array edit = random_.reals(parameter.shape, -0.3, 0.3);
    parameter = difference(parameter, edit);
    pair.problem.start.parameters[i] = difference(pair.problem.start.parameters[i], edit);
    views[i].value.copy_from(views[i].value - put(edit));

    const Dataset batch = pair.take(16 * static_cast<std::int64_t>(i), 16);
    pair.trainer.step(batch.inputs, batch.targets);
  }
  pair.expect_agreement();
}

TEST_P(StepTest, MixesWithFit) {
  Pair pair(CrossEntropy{});
  for (int round = 0; round < 2; ++round) {
    pair.trainer.fit(pair.data, {.shuffle = false});
    pair.expected.epoch(pair.problem.inputs, pair.problem.targets, 16);
    const Dataset batch = pair.take(5, 9);
    pair.trainer.step(batch.inputs, batch.targets);
  }
  EXPECT_EQ(pair.trainer.steps(), 18);
  pair.expect_agreement();
}

TEST_P(StepTest, TakesNoMoreMemory) {
  Pair pair(CrossEntropy{});
  const auto step = [&](std::int64_t begin, std::int64_t count) {
    const Dataset batch = pair.take(begin, count);
    pair.trainer.step(batch.inputs, batch.targets);
    return memory_usage(device()).current;
  };
  const std::int64_t planned = step(0, 16);
  for (const std::int64_t count : {16, 1, 7, 16}) EXPECT_EQ(step(count, count), planned);
  EXPECT_EQ(pair.trainer.steps(), 5);
}

TEST_P(StepTest, ATrainerGivesItsMemoryBack) {
  const auto use = [] {
    Pair pair(CrossEntropy{});
    pair.trainer.fit(pair.data.to(Device::cpu()));
    (void)pair.trainer.evaluate(pair.data);
    const Dataset batch = pair.take(0, 9);
    pair.trainer.step(batch.inputs, batch.targets);
  };
  // The first use may leave workspaces that later ones share.
  use();
  const std::int64_t before = memory_usage(device()).current;
  use();
  EXPECT_EQ(memory_usage(device()).current, before);
}

}  // namespace
}  // namespace hl::test
