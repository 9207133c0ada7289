// Bad settings and bad data given to a Trainer, and how it recovers.
#include <cmath>
#include <functional>
#include <string>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// Widths of 128 and batches of 8 invite fused epilogues, whose ReLU may turn NaN into 0.
struct Subject {
  explicit Subject(const Loss& loss = CrossEntropy())
      : problem(make_problem(chain({16, 128, 128, 8}, Kind::ReLU), loss, 40)) {}

  /// Queues a step on batch `index` of `rows`.
  void step(const Dataset& rows, std::int64_t index) {
    trainer.step(rows.inputs.slice(0, 8 * index, 8 * index + 8),
                 rows.targets.slice(0, 8 * index, 8 * index + 8));
  }

  /// Queues all five batches, and waits.
  void step_through(const Dataset& rows) {
    for (std::int64_t index = 0; index < 5; ++index) step(rows, index);
    (void)trainer.last_loss();
  }

  Problem problem;
  Dataset data = problem.dataset(TargetTest::device());
  Sequential model = problem.model(TargetTest::device());
  Trainer trainer{model, problem.loss, Adam{.weight_decay = 0.1},
                  TargetTest::options(8, Cosine{.steps = 10})};
};

/// A copy of the data with one element of row 19, which is in the third batch, replaced.
Dataset spoilt(const Dataset& data, Tensor Dataset::* part, double value) {
  Dataset copy{data.inputs.clone(), data.targets.clone()};
  (copy.*part).reshape({40, -1}).slice(0, 19, 20).slice(1, 0, 1).fill(value);
  return copy;
}

void expect_non_finite(const std::function<void()>& action, std::int64_t step) {
  try {
    action();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const NonFiniteLoss& error) {
    EXPECT_EQ(error.step(), step);
    EXPECT_TRUE(mentions(error.what(), {"step " + std::to_string(step)}));
  }
}

/// The two hold the same state, the optimizer's and the schedule's included: a further step keeps them equal.
void expect_same_state(Subject& failed, Subject& spared) {
  EXPECT_EQ(failed.trainer.steps(), spared.trainer.steps());
  EXPECT_TRUE(equal(parameters_of(failed.model), parameters_of(spared.model)));
  failed.step(failed.data, 4);
  spared.step(spared.data, 4);
  EXPECT_EQ(failed.trainer.last_loss(), spared.trainer.last_loss());
  EXPECT_TRUE(equal(parameters_of(failed.model), parameters_of(spared.model)));
}

HL_SUITE(TrainerErrorTest, every_trainer());

TEST_P(TrainerErrorTest, ANaNInputStopsFitAtItsStep) {
  for (const Loss& loss : {Loss(CrossEntropy()), Loss(MSE())}) {
    Subject failed(loss);
    const Dataset bad = spoilt(failed.data, &Dataset::inputs, kNaN);
    expect_non_finite([&] { failed.trainer.fit(bad, {.epochs = 3, .shuffle = false}); }, 3);
    Subject spared(loss);
    spared.trainer.fit(spared.problem.rows(0, 16).dataset(device()), {.shuffle = false});
    expect_same_state(failed, spared);
    EXPECT_TRUE(std::isfinite(failed.trainer.fit(failed.data).epochs.at(0).loss));
  }
}

TEST_P(TrainerErrorTest, ANonFiniteStepAndThoseQueuedBehindItChangeNothing) {
  for (const auto part : {&Dataset::inputs, &Dataset::targets}) {
    Subject failed(MSE{});
    const Dataset bad = spoilt(failed.data, part, part == &Dataset::inputs ? kNaN : kInfinity);
    failed.step_through(failed.data);
    expect_non_finite([&] { failed.step_through(bad); }, 8);
    Subject spared(MSE{});
    spared.step_through(spared.data);
    for (const std::int64_t index : {0, 1}) spared.step(spared.data, index);
    expect_same_state(failed, spared);
  }
}

TEST_P(TrainerErrorTest, ANaNInAnyParameterIsFoundBehindARelu) {
  Subject subject;
  for (const Parameter& parameter : subject.model.parameters()) {
    SCOPED_TRACE(parameter.name);
    const Tensor last =
        parameter.value.slice(-1, parameter.value.size(-1) - 1, parameter.value.size(-1)).slice(0, 0, 1);
    last.fill(kNaN);
    expect_non_finite([&] { subject.step_through(subject.data); }, 1);
    last.fill(0);
  }
  subject.step_through(subject.data);
  EXPECT_EQ(subject.trainer.steps(), 5);
}

TEST_P(TrainerErrorTest, DivergenceIsFound) {
  const Problem problem = make_problem(chain({16, 24, 5}, Kind::Tanh), MSE(), 40);
  Trainer trainer(problem.model(device()), MSE(), SGD{.lr = 1e4}, options(8));
  EXPECT_ERROR(NonFiniteLoss, trainer.fit(problem.dataset(device()), {.epochs = 20}), "step");
  EXPECT_GT(trainer.steps(), 0);
  EXPECT_LT(trainer.steps(), 100);
}

TEST_P(TrainerErrorTest, ABadLabelInAStepNamesItsRowAndChangesNothing) {
  for (const double label : {8, -1}) {
    Subject failed;
    const Dataset bad = spoilt(failed.data, &Dataset::targets, label);
    EXPECT_ERROR(DataError, failed.step_through(bad), "row 3");
    Subject spared;
    for (const std::int64_t index : {0, 1}) spared.step(spared.data, index);
    expect_same_state(failed, spared);
  }
}

TEST_P(TrainerErrorTest, ABadLabelFarIntoTheDataIsNamed) {
  Trainer trainer(make_model(chain({1, 8, 3}, Kind::ReLU)), CrossEntropy(), SGD(), options(4096));
  const Dataset data{Tensor::zeros({70'001, 1}, DType::U8, device()),
                     Tensor::zeros({70'001}, DType::U8, device())};
  data.targets.slice(0, 70'000, 70'001).fill(255);
  EXPECT_ERROR(DataError, trainer.fit(data), "row 70000", "255");
  EXPECT_ERROR(DataError, trainer.evaluate(data), "row 70000", "255");
}

/// `fit`, `step` and `evaluate` each refuse the data, naming themselves and both sides.
template <class E>
void expect_refused(Trainer& trainer, const Dataset& data, std::string_view one, std::string_view other) {
  EXPECT_ERROR(E, trainer.fit(data), "fit", one, other);
  EXPECT_ERROR(E, trainer.step(data.inputs, data.targets), "step", one, other);
  EXPECT_ERROR(E, trainer.evaluate(data), "evaluate", one, other);
  EXPECT_EQ(trainer.steps(), 0);
}

TEST_P(TrainerErrorTest, DataThatDoesNotFitAClassifier) {
  Trainer trainer(make_model(chain({11, 24, 3}, Kind::ReLU)), CrossEntropy(), SGD(), options(8));
  const Tensor inputs = zeros({6, 11});
  const Tensor labels = zeros({6}, DType::I32);
  expect_refused<ShapeError>(trainer, {zeros({6, 13}), labels}, "13", "11");
  expect_refused<ShapeError>(trainer, {inputs, zeros({5}, DType::I32)}, "6", "5");
  expect_refused<ShapeError>(trainer, {inputs, zeros({6, 3}, DType::I32)}, "[6, 3]", "");
  expect_refused<TypeError>(trainer, {inputs, zeros({6})}, "fp32", "int32");
  expect_refused<ShapeError>(trainer, {zeros({}), labels}, "[]", "");
  expect_refused<Error>(trainer, {inputs, Tensor()}, "", "");
  expect_refused<Error>(trainer, {Tensor(), labels}, "", "");
  EXPECT_ERROR(ShapeError, trainer.predict(zeros({6, 13})), "predict", "13", "11");
  EXPECT_ERROR(Error, trainer.predict(Tensor()), "predict");
}

TEST_P(TrainerErrorTest, DataThatDoesNotFitARegressor) {
  Trainer trainer(make_model(chain({11, 24, 3}, Kind::ReLU)), MSE(), SGD(), options(8));
  const Tensor inputs = zeros({6, 11});
  expect_refused<ShapeError>(trainer, {inputs, zeros({6, 4})}, "[6, 4]", "3");
  expect_refused<ShapeError>(trainer, {inputs, zeros({6, 1})}, "[6, 1]", "3");
  expect_refused<ShapeError>(trainer, {inputs, zeros({6})}, "[6]", "3");
  expect_refused<TypeError>(trainer, {inputs, zeros({6, 3}, DType::I32)}, "int32", "fp32");
}

TEST_P(TrainerErrorTest, TooFewOrTooManyRows) {
  Trainer trainer(make_model(chain({11, 24, 3}, Kind::ReLU)), MSE(), SGD(), options(8));
  EXPECT_ERROR(ShapeError, trainer.step(zeros({9, 11}), zeros({9, 3})), "step", "9", "8");
  EXPECT_ERROR(ShapeError, trainer.step(zeros({0, 11}), zeros({0, 3})), "step", "0");
  EXPECT_ERROR(Error, trainer.fit({zeros({0, 11}), zeros({0, 3})}), "fit");
  EXPECT_EQ(trainer.steps(), 0);
}

HL_SUITE(TwoDeviceTrainerTest, gpu_alone());

TEST_P(TwoDeviceTrainerTest, AStepRefusesDataAndStreamsOfAnotherDevice) {
  Subject subject;
  const Dataset gpu = subject.problem.rows(0, 8).dataset(device());
  const Dataset cpu = gpu.to(Device::cpu());
  EXPECT_ERROR(DeviceError, subject.trainer.step(cpu.inputs, gpu.targets), "step", "cpu", "cuda:0");
  EXPECT_ERROR(DeviceError, subject.trainer.step(gpu.inputs, cpu.targets), "step", "cpu", "cuda:0");
  EXPECT_ERROR(DeviceError, subject.trainer.step(gpu.inputs, gpu.targets, Stream(Device::cpu())), "step",
               "cpu", "cuda:0");
}

}  // namespace
}  // namespace hl::test
