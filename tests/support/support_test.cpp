// The reference and the assertions themselves, on which every other test leans.
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

TEST(Reference, GradientsMatchFiniteDifferences) {
  for (const Loss& loss : {Loss(CrossEntropy()), Loss(MSE())}) {
    for (const Kind activation : kActivations) {
      const Problem problem = clear_of_kinks(make_problem(chain({5, 7, 6, 3}, activation), loss, 4));
      SCOPED_TRACE(problem.description());
      const Arrays gradients = problem.start.gradients(loss, problem.inputs, problem.targets).parameters;
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        const auto loss_at = [&](const Array& parameter) {
          reference::Model model = problem.start;
          model.parameters[i] = parameter;
          return reference::loss(loss, model.predict(problem.inputs), problem.targets).value;
        };
        const Array numeric = reference::finite_differences(loss_at, problem.start.parameters[i], 1e-5);
        EXPECT_TRUE(near(gradients[i], numeric, 1e-7));
      }
    }
  }
}

TEST(Reference, LossesMatchWorkedExamples) {
  const Array outputs{{2, 2}, {0, std::log(3.0), 1, 1}};
  EXPECT_NEAR(reference::loss(CrossEntropy(), outputs, {{2}, {0, 1}}).value, std::log(8.0) / 2, 1e-14);
  EXPECT_EQ(reference::loss(MSE(), counting({2, 2}), filled({2, 2}, 1)).value, 1.5);
}

// The model is w * 1 with target 0, so the gradient is 2w.
TEST(Reference, OptimizersMatchWorkedExamples) {
  const auto after_two_steps = [](const Optimizer& optimizer) {
    reference::Trainer trainer({chain({1, 1}, Kind::ReLU, false), {filled({1, 1}, 1)}}, MSE(), optimizer);
    trainer.epoch(filled({2, 1}, 1), filled({2, 1}, 0), 1);
    return trainer.model().parameters[0].values[0];
  };
  // Gradients 3 and 2.1; buffers 3 and 3.6.
  EXPECT_NEAR(after_two_steps(SGD{.lr = 0.1, .momentum = 0.5, .weight_decay = 1}), 0.34, 1e-14);
  // Gradients 2 and 1; then m = 1 and v = 1.5, each corrected by 0.75.
  EXPECT_NEAR(after_two_steps(Adam{.lr = 0.5, .beta1 = 0.5, .beta2 = 0.5, .eps = 0}),
              0.5 - 0.5 * (4.0 / 3) / std::sqrt(2.0), 1e-14);
}

// The reference may follow the kernels' rounding, but not into another formula.
TEST(Reference, EveryRoundingStaysNearTheExactGradients) {
  for (const Kind activation : kActivations) {
    const Problem problem =
        clear_of_kinks(make_problem(chain({31, 67, 43, 7}, activation), CrossEntropy(), 37));
    const auto gradients = [&](Rounding rounding) {
      const reference::Model model{problem.start.layers, problem.start.parameters, rounding};
      return model.gradients(problem.loss, problem.inputs, problem.targets).parameters;
    };
    const Arrays exact = gradients(Rounding::None);
    for (const Rounding rounding : {Rounding::Layers, Rounding::Rows, Rounding::Stream, Rounding::Resident}) {
      EXPECT_TRUE(near(gradients(rounding), exact, 2 * tolerance(Precision::BF16)));
      EXPECT_FALSE(near(gradients(rounding), exact, problem.step_tolerance(Precision::FP32)));
    }
  }
}

TEST(Assertions, FailOnTwoPercentInBf16AtAnyDepth) {
  const Problem problem = make_problem(chain(Shape(10, 8), Kind::Tanh), MSE(), 1);
  const Array& weights = problem.start.parameters[0];
  for (const double limit : {problem.step_tolerance(Precision::BF16), problem.run_tolerance(Precision::BF16)})
    EXPECT_FALSE(near(scaled(weights, 1.02), weights, limit));
}

TEST(Assertions, FailOnNaN) {
  const Array ones = filled({2}, 1);
  const Array spoilt{{2}, {1, kNaN}};
  EXPECT_EQ(relative_error(spoilt, ones), kInfinity);
  EXPECT_FALSE(near(spoilt, ones, 1e9));
  EXPECT_FALSE(near(ones, spoilt, 1e9));
  EXPECT_FALSE(each_near(spoilt, spoilt, 1e9, 1e9));
  EXPECT_FALSE(equal(spoilt, ones));
  EXPECT_FALSE(equal(Arrays{spoilt}, Arrays{spoilt}));
}

TEST(Assertions, FailOnAnotherShapeOrOneWrongElement) {
  EXPECT_FALSE(near(filled({2, 3}, 1), filled({3, 2}, 1), 1.0));
  const Array ones = filled({100'000}, 1);
  Array spoilt = ones;
  spoilt.values.back() = 0;
  EXPECT_FALSE(near(spoilt, ones, 0.01));
}

TEST(Assertions, MatchWholeNumbers) {
  EXPECT_TRUE(mentions("row 12 and row 1.", {"row 1", "column|row"}));
  EXPECT_FALSE(mentions("row 12", {"row 1"}));
  EXPECT_FALSE(mentions("row 12", {"2"}));
}

}  // namespace
}  // namespace hl::test
