// `evaluate` and `predict`.
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

Trainer trainer_for(const Problem& problem, std::int64_t batch = 16) {
  return {problem.model(TargetTest::device()), problem.loss, SGD(), TargetTest::options(batch)};
}

/// Labels most rows that have a clear winner with it, and the others with the lowest output, so that rounding
/// cannot change which are right. Gives the accuracy.
double relabel(Problem& problem) {
  const Array outputs = problem.start.predict(problem.inputs);
  const Array winners = reduced(Reduction::Argmax, outputs, 1);
  const Array losers = reduced(Reduction::Argmax, scaled(outputs, -1), 1);
  const std::int64_t rows = outputs.shape[0];
  double right = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    const double top = outputs.at(row, static_cast<std::int64_t>(winners.values[row]));
    const double gap = 0.1 + 0.03 * std::abs(top);
    std::int64_t contenders = 0;
    for (std::int64_t i = 0; i < outputs.shape[1]; ++i) contenders += outputs.at(row, i) > top - gap ? 1 : 0;
    const double bottom = outputs.at(row, static_cast<std::int64_t>(losers.values[row]));
    EXPECT_GT(top - bottom, 0.05) << "row " << row << " has no clear loser";
    const bool correct = contenders == 1 && row % 4 != 1;
    problem.targets.values[row] = (correct ? winners : losers).values[row];
    right += correct ? 1 : 0;
  }
  return right / static_cast<double>(rows);
}

void expect_inference(const Problem& problem, std::int64_t batch, double accuracy) {
  SCOPED_TRACE(problem.description());
  Trainer trainer = trainer_for(problem, batch);
  const Dataset data = problem.dataset(trainer.device());
  const Array expected = problem.reference_model(trainer.precision()).predict(problem.inputs);
  const double limit = problem.step_tolerance(trainer.precision());

  const Tensor outputs = trainer.predict(data);
  EXPECT_TRUE(is_packed(outputs, DType::F32, trainer.device()));
  EXPECT_TRUE(near(download(outputs), expected, limit));

  const Metrics metrics = trainer.evaluate(data);
  const double loss = reference::loss(problem.loss, expected, problem.targets).value;
  EXPECT_EQ(metrics.rows, data.rows());
  EXPECT_NEAR(metrics.loss, loss, limit * loss);
  EXPECT_TRUE(std::isnan(accuracy) ? std::isnan(metrics.accuracy)
                                   : std::abs(metrics.accuracy - accuracy) < 1e-7)
      << "the accuracy is " << metrics.accuracy << ", not " << accuracy;
}

void expect_classifies(const Architecture& layers, std::int64_t rows, std::int64_t batch = 16) {
  Problem problem = make_problem(layers, CrossEntropy(), rows);
  const double accuracy = relabel(problem);
  expect_inference(problem, batch, accuracy);
}

HL_SUITE(InferenceTest, every_trainer());

TEST_P(InferenceTest, AClassifierMatchesTheReference) {
  expect_classifies(chain({31, 67, 43, 7}, Kind::ReLU), 1);
  expect_classifies(chain({31, 67, 43, 7}, Kind::Sigmoid, false), 83);
  expect_classifies(chain({64, 128, 16}, Kind::ReLU), 64);
  expect_classifies(chain({13, 24, 1031}, Kind::Tanh), 37);
}

TEST_P(InferenceTest, ARegressorMatchesTheReference) {
  expect_inference(make_problem(chain({32, 128, 1}, Kind::ReLU), MSE(), 83), 16, kNaN);
  expect_inference(make_problem(chain({13, 37, 5}, Kind::Tanh, false), MSE(), 83), 256, kNaN);
}

TEST_P(InferenceTest, ServesSeventyThousandRows) {
  expect_classifies(chain({4, 8, 7}, Kind::ReLU), 70'001, 512);
}

TEST_P(InferenceTest, TakesScaledStridedAndHostInputs) {
  constexpr float kScale = 1.0F / 255;
  const Array pixels = random_.integers({37, 24}, 0, 255);
  const Problem problem =
      make_problem(chain({24, 40, 7}, Kind::ReLU), CrossEntropy(), scaled(pixels, kScale));
  const Array expected = problem.reference_model(precision()).predict(problem.inputs);
  const double loss = reference::loss(problem.loss, expected, problem.targets).value;
  const double limit = problem.step_tolerance(precision());
  Trainer trainer = trainer_for(problem);
  for (const DType dtype : kDTypes) {
    for (const Layout layout : kLayouts) {
      SCOPED_TRACE(describe(dtype, pixels.shape, layout));
      const Device place = layout == Layout::Padded ? Device::cpu() : device();
      const Dataset data{upload({{37, 4, 6}, pixels.values}, dtype, place, layout),
                         upload(problem.targets, DType::U8, place, layout), kScale};
      EXPECT_TRUE(near(download(trainer.predict(data)), expected, limit));
      EXPECT_NEAR(trainer.evaluate(data).loss, loss, limit * loss);
    }
  }
}

TEST_P(InferenceTest, ATieGoesToTheFirstClass) {
  const Problem problem =
      zero_problem(chain({1, 8, 100}, Kind::ReLU), CrossEntropy(), filled({4, 1}, 1), {{4}, {0, 1, 64, 99}});
  const Metrics metrics = trainer_for(problem).evaluate(problem.dataset(device()));
  EXPECT_EQ(metrics.accuracy, 0.25);
  EXPECT_NEAR(metrics.loss, std::log(100.0), 1e-5);
}

TEST_P(InferenceTest, ChangesNothing) {
  const Problem problem = make_problem(chain({16, 24, 5}, Kind::ReLU), CrossEntropy(), 16);
  const Sequential model = problem.model(device());
  const Dataset data = problem.dataset(device());
  Trainer trainer(model, problem.loss, Adam(), options(16));
  trainer.step(data.inputs, data.targets);
  const double loss = trainer.last_loss();
  const Arrays before = parameters_of(model);
  EXPECT_LT(trainer.evaluate(data).loss, loss);
  (void)trainer.predict(data);
  EXPECT_EQ(trainer.last_loss(), loss);
  EXPECT_EQ(trainer.steps(), 1);
  EXPECT_TRUE(equal(parameters_of(model), before));
}

TEST_P(InferenceTest, SeesEditedParametersAndKeepsEarlierResults) {
  const Problem problem =
      zero_problem(chain({3, 8, 2}, Kind::ReLU), MSE(), filled({5, 3}, 1), filled({5, 2}, 0));
  const Sequential model = problem.model(device());
  const Dataset data = problem.dataset(device());
  const std::vector<Parameter> views = model.parameters();
  Trainer trainer(model, MSE(), SGD(), options(16));
  const Tensor earlier = trainer.predict(data);
  for (const Parameter& view : views) view.value.fill(1);
  EXPECT_TRUE(equal(trainer.predict(data), filled({5, 2}, 33)));
  views[2].value.fill(0.5);
  EXPECT_NEAR(trainer.evaluate(data).loss, 17 * 17, 1e-3);
  EXPECT_TRUE(equal(earlier, filled({5, 2}, 0)));
}

TEST_P(InferenceTest, ANaNInputSpoilsItsOwnRowAlone) {
  Problem problem =
      zero_problem(chain({16, 128, 8}, Kind::ReLU), MSE(), filled({16, 16}, 1), filled({16, 8}, 0));
  problem.inputs.at(3, 5) = kNaN;
  Array expected = filled({16, 8}, 0);
  for (std::int64_t i = 0; i < 8; ++i) expected.at(3, i) = kNaN;
  EXPECT_TRUE(equal(trainer_for(problem).predict(put(problem.inputs)), expected));
}

}  // namespace
}  // namespace hl::test
