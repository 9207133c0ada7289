// Small cases reduced from faults that were reported in other engines.
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// A model whose outputs are its last bias, whatever the inputs.
Problem constant_model(const Array& outputs, const Loss& loss, const Array& targets) {
  Problem problem = zero_problem(chain({1, 8, outputs.numel()}, Kind::ReLU), loss,
                                 filled({targets.shape[0], 1}, 1), targets);
  problem.start.parameters.back() = outputs;
  return problem;
}

struct RunResult {
  FitResult result;
  Array bias_change;
};

RunResult train(const Problem& problem, const Optimizer& optimizer, std::int64_t batch) {
  const Sequential model = problem.model(TargetTest::device());
  Trainer trainer(model, problem.loss, optimizer, TargetTest::options(batch));
  const FitResult result = trainer.fit(problem.dataset(trainer.device()), {.shuffle = false});
  return {result, problem.change(model).back()};
}

HL_SUITE(KnownFaultTest, every_trainer());

// mlpack 2360. The loss over labels 0 and 1 is -1/2 of the log-softmax's sum, so a rate of 2 moves the logits
// by the gradient for an upstream [1, 1].
TEST_P(KnownFaultTest, GradientOfLogSoftmax) {
  const RunResult outcome =
      train(constant_model({{2}, {0.1, 0.9}}, CrossEntropy(), {{2}, {0, 1}}), SGD{.lr = 2}, 2);
  EXPECT_TRUE(each_near(outcome.bias_change, {{2}, {0.3799, -0.3799}}, tolerance(precision()), 1e-4));
}

// PyTorch 11752. The rate lifts the gradient [0.5, -0.5] above the spacing of fp32 near 1e8.
TEST_P(KnownFaultTest, LargeLogits) {
  const Problem problem = constant_model(filled({2}, 1e8), CrossEntropy(), filled({1}, 1));
  const RunResult outcome = train(problem, SGD{.lr = 0x1p24}, 1);
  EXPECT_NEAR(outcome.result.epochs.at(0).loss, 0.693147, tolerance(Precision::FP32));
  EXPECT_TRUE(each_near(scaled(outcome.bias_change, -0x1p-24), {{2}, {0.5, -0.5}}, 1e-5));
}

TEST_P(KnownFaultTest, AVeryWrongLogitGivesAFiniteLoss) {
  const RunResult outcome =
      train(constant_model({{2}, {1024, -1024}}, CrossEntropy(), filled({1}, 1)), SGD{.lr = 1}, 1);
  EXPECT_NEAR(outcome.result.epochs.at(0).loss, 2048, 1e-3);
  EXPECT_TRUE(each_near(outcome.bias_change, {{2}, {-1, 1}}, 1e-3));
}

// tiny-dnn 234. A rate of 1/4 moves the output halfway to the batch's mean.
TEST_P(KnownFaultTest, PartialBatch) {
  const Problem problem = constant_model(filled({1}, 0), MSE(), {{3, 1}, {3, 9, 15}});
  const RunResult in_twos = train(problem, SGD{.lr = 0.25}, 2);
  EXPECT_EQ(in_twos.result.steps, 2);
  EXPECT_NEAR(in_twos.bias_change.values[0], 9, 1e-5);
  const RunResult at_once = train(problem, SGD{.lr = 0.25}, 256);
  EXPECT_EQ(at_once.result.steps, 1);
  EXPECT_NEAR(at_once.bias_change.values[0], 4.5, 1e-5);
}

// tiny-cuda-nn 275.
TEST_P(KnownFaultTest, EmptyBatch) {
  const Problem problem = make_problem(chain({27, 64, 64, 64}, Kind::ReLU), CrossEntropy(), 0);
  Trainer trainer(problem.model(device()), problem.loss, Adam(), options(256));
  const Dataset data = problem.dataset(device());
  EXPECT_EQ(trainer.predict(data).shape(), (Shape{0, 64}));
  const Metrics metrics = trainer.evaluate(data);
  EXPECT_EQ(metrics.rows, 0);
  EXPECT_TRUE(std::isnan(metrics.loss));
  EXPECT_TRUE(std::isnan(metrics.accuracy));
}

// scikit-learn 6091.
TEST_P(KnownFaultTest, TwoCallsOfOneEpochEqualOneCallOfTwo) {
  const Problem problem = make_problem(chain({13, 37, 5}, Kind::ReLU), CrossEntropy(), 83);
  const auto trained = [&](const Shape& calls) {
    const Sequential model = problem.model(device());
    Trainer trainer(model, problem.loss, Adam(), options(16));
    for (const std::int64_t epochs : calls) trainer.fit(problem.dataset(device()), {.epochs = epochs});
    return parameters_of(model);
  };
  EXPECT_TRUE(equal(trained({1, 1}), trained({2})));
}

// scikit-learn 19626.
TEST_P(KnownFaultTest, ARestoredModelGoesOnLearning) {
  const Architecture layers = chain({1, 16, 1}, Kind::ReLU);
  const Tensor two = put(filled({1, 1}, 2));
  const auto learn = [&](Trainer& trainer, double target) {
    trainer.fit({two, put(filled({1}, target))}, {.epochs = 40});
    EXPECT_NEAR(trainer.predict(two).item(), target, 0.05);
  };
  const Sequential first = make_model(layers);
  Trainer before(first, MSE(), SGD{.lr = 0.01}, options(1));
  learn(before, 4);

  const Sequential restored = make_model(layers);
  set_parameters(restored, parameters_of(first), Device::cpu());
  Trainer after(restored, MSE(), SGD{.lr = 0.01}, options(1));
  EXPECT_EQ(after.predict(two).item(), before.predict(two).item());
  learn(after, 1);
}

// PyTorch 49882.
TEST_P(KnownFaultTest, LabelOutOfRange) {
  Problem problem = make_problem(chain({4, 8, 3}, Kind::ReLU), CrossEntropy(), 37);
  const Dataset good = problem.dataset(device());
  Trainer trainer(problem.model(device()), problem.loss, Adam(), options(8));
  for (const double label : {3.0, -1.0, 0x1p31 - 1}) {
    problem.targets.values[29] = label;
    EXPECT_ERROR(DataError, trainer.fit(problem.dataset(device())), "row 29");
    EXPECT_ERROR(DataError, trainer.evaluate(problem.dataset(device())), "row 29");
  }
  EXPECT_TRUE(std::isfinite(trainer.fit(good).epochs.at(0).loss));
  EXPECT_EQ(sum(put(counting({5}))).item(), 10);
}

// TransformerEngine 2734.
TEST_P(KnownFaultTest, StridedInputGivesTheLossOfAPackedCopy) {
  const Problem problem = make_problem(chain({16, 24, 16}, Kind::ReLU), CrossEntropy(), 16);
  const auto losses = [&](Layout layout) {
    const Dataset data{put(problem.inputs, DType::F32, layout), put(problem.targets, DType::I32)};
    Trainer trainer(problem.model(device()), problem.loss, SGD(), options(16));
    const double evaluated = trainer.evaluate(data).loss;
    trainer.step(data.inputs, data.targets);
    return Arrays{{{2}, {evaluated, trainer.last_loss()}}};
  };
  EXPECT_TRUE(equal(losses(Layout::Transposed), losses(Layout::Packed)));
}

// tiny-dnn 824. The output is 0 and the target -1/2, so the gradient is 1.
TEST_P(KnownFaultTest, AdamCountsFromOne) {
  const RunResult outcome =
      train(constant_model(filled({1}, 0), MSE(), filled({1, 1}, -0.5)), Adam{.lr = 0.001}, 1);
  EXPECT_NEAR(outcome.bias_change.values[0], -0.001, 0.001 * tolerance(Precision::FP32));
}

}  // namespace
}  // namespace hl::test
