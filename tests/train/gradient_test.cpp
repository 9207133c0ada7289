// One training step against the reference: the loss, and the gradient of every parameter.
#include "support/test.hpp"

namespace hl::test {
namespace {

void expect_gradients(const Architecture& layers, const Loss& loss, std::int64_t rows) {
  expect_step_matches(clear_of_kinks(make_problem(layers, loss, rows)), TargetTest::options(rows));
}

void expect_gradients_from(const Problem& problem, const Dataset& data) {
  expect_step_matches(problem, problem.model(TargetTest::device()), data, TargetTest::options(data.rows()));
}

HL_SUITE(GradientTest, every_trainer());

TEST_P(GradientTest, EveryLossAndActivationWithAndWithoutBias) {
  for (const Loss& loss : {Loss(CrossEntropy()), Loss(MSE())}) {
    for (const Kind activation : kActivations) {
      for (const bool bias : {true, false})
        expect_gradients(chain({31, 67, 43, 7}, activation, bias), loss, 37);
    }
  }
}

TEST_P(GradientTest, WidthsThatSuitTensorCores) {
  for (const bool bias : {true, false}) {
    expect_gradients(chain({64, 128, 256, 16}, Kind::ReLU, bias), CrossEntropy(), 64);
    expect_gradients(chain({24, 72, 40, 8}, Kind::ReLU, bias), MSE(), 40);
  }
  expect_gradients(chain({32, 128, 128, 8}, Kind::Tanh), MSE(), 128);
  expect_gradients(chain({784, 512, 10}, Kind::ReLU), CrossEntropy(), 16);
}

TEST_P(GradientTest, OneOutput) {
  for (const bool bias : {true, false}) {
    expect_gradients(chain({32, 128, 128, 1}, Kind::ReLU, bias), MSE(), 64);
    expect_gradients(chain({13, 37, 1}, Kind::Sigmoid, bias), MSE(), 19);
  }
}

TEST_P(GradientTest, OneInput) { expect_gradients(chain({1, 37, 3}, Kind::Tanh), MSE(), 19); }

TEST_P(GradientTest, OneRow) {
  expect_gradients(chain({31, 67, 43, 7}, Kind::ReLU), CrossEntropy(), 1);
  expect_gradients(chain({64, 128, 8}, Kind::ReLU), MSE(), 1);
}

TEST_P(GradientTest, FewAndManyClasses) {
  for (const std::int64_t classes : {2, 32, 33, 1000, 4099}) {
    expect_gradients(chain({13, 24, classes}, Kind::Tanh), CrossEntropy(), 19);
  }
}

TEST_P(GradientTest, ManyOutputs) { expect_gradients(chain({13, 24, 1031}, Kind::ReLU), MSE(), 19); }

TEST_P(GradientTest, EightHiddenLayers) {
  expect_gradients(chain({19, 64, 37, 128, 48, 71, 64, 40, 53, 5}, Kind::ReLU), CrossEntropy(), 24);
}

TEST_P(GradientTest, ALargeBatch) {
  expect_step_matches(make_problem(chain({8, 16, 3}, Kind::Tanh), MSE(), 8209), options(8209));
  expect_step_matches(make_problem(chain({5, 13, 10}, Kind::Tanh), CrossEntropy(), 4096), options(4096));
}

TEST_P(GradientTest, FewerRowsThanTheBatch) {
  for (const Loss& loss : {Loss(CrossEntropy()), Loss(MSE())}) {
    expect_step_matches(clear_of_kinks(make_problem(chain({64, 128, 8}, Kind::ReLU), loss, 37)),
                        options(256));
  }
}

TEST_P(GradientTest, InputsOfEveryTypeWithAScale) {
  constexpr float kScale = 1.0F / 255;
  for (const std::int64_t width : {31, 64}) {
    const Array pixels = random_.integers({19, width}, 0, 255);
    const Problem problem =
        make_problem(chain({width, 40, 7}, Kind::Tanh), CrossEntropy(), scaled(pixels, kScale));
    for (const DType dtype : kDTypes) {
      SCOPED_TRACE(to_string(dtype));
      expect_gradients_from(problem, {put(pixels, dtype), put(problem.targets, DType::I32), kScale});
    }
  }
}

TEST_P(GradientTest, DataInEveryLayout) {
  for (const Loss& loss : {Loss(CrossEntropy()), Loss(MSE())}) {
    const Problem problem = make_problem(chain({32, 40, 8}, Kind::Tanh), loss, 19);
    const DType target_type = problem.dataset(Device::cpu()).targets.dtype();
    for (const Layout layout : {Layout::Unaligned, Layout::Padded, Layout::Transposed}) {
      SCOPED_TRACE(describe(DType::F32, problem.inputs.shape, layout));
      expect_gradients_from(
          problem, {put(problem.inputs, DType::F32, layout), put(problem.targets, target_type, layout)});
    }
  }
}

TEST_P(GradientTest, DataOnTheHostWithFurtherAxes) {
  const Problem problem = make_problem(chain({24, 40, 7}, Kind::Tanh), CrossEntropy(), 19);
  const Tensor images =
      upload({{19, 2, 3, 4}, problem.inputs.values}, DType::F32, Device::cpu(), Layout::Padded);
  expect_gradients_from(problem, {images, problem.dataset(Device::cpu()).targets});
}

TEST_P(GradientTest, LabelsAsBytesOrAsAColumn) {
  const Problem problem = make_problem(chain({13, 24, 256}, Kind::Tanh), CrossEntropy(), 19);
  const Array column{{19, 1}, problem.targets.values};
  expect_gradients_from(problem, {put(problem.inputs), put(problem.targets, DType::U8)});
  expect_gradients_from(problem, {put(problem.inputs), put(column, DType::I32, Layout::Padded)});
}

TEST_P(GradientTest, TargetsAsBf16OrAsAVector) {
  const Problem problem = make_problem(chain({13, 24, 1}, Kind::Tanh), MSE(), 19);
  expect_gradients_from(problem, {put(problem.inputs), put(problem.targets, DType::BF16)});
  expect_gradients_from(problem, {put(problem.inputs), put(problem.targets).reshape({19})});
}

}  // namespace
}  // namespace hl::test
