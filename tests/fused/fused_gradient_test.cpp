// The fused kernels where they keep their gradients: for clipping, and for `backward`.
#include <tuple>

#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

struct GradientCase {
  Shape widths;
  std::int64_t batch;
};

/// The third and fourth take the stream schedule. On Hopper the fourth has a ring of weights, and the upper
/// layers of the last start early.
const std::array<GradientCase, 5> kGradientCases{{{{784, 256, 256, 10}, 64},
                                                  {{13, 37, 21, 3}, 50},
                                                  {{7, 33, 20, 2}, 4200},
                                                  {{7, 200, 170, 2}, 4300},
                                                  {{9, 60, 300, 290, 5}, 90}}};

/// The parameters are whether the portable path is forced, and a case.
class FusedGradientTest : public testing::TestWithParam<std::tuple<bool, int>> {
 protected:
  void SetUp() override { require(fused_trainers().front()); }

  const GradientCase& case_ = kGradientCases.at(std::get<1>(GetParam()));
  TrainerOptions options_{.batch = case_.batch, .precision = Precision::BF16};
  ScopedVariable portable_{"HOTLOOP_PORTABLE", std::get<0>(GetParam()) ? "1" : nullptr};
};
INSTANTIATE_TEST_SUITE_P(, FusedGradientTest, testing::Combine(testing::Bool(), testing::Range(0, 5)),
                         [](const auto& test) {
                           std::string name = std::get<0>(test.param) ? "cuda_portable_" : "cuda_";
                           return name.append(std::to_string(std::get<1>(test.param)));
                         });

// A sigmoid leaves the padding of a tile at a half, which must not count towards the gradient's length.
TEST_P(FusedGradientTest, ClipsAsTheReferenceDoesAndGivesItsGradients) {
  const Problem problem = make_problem(chain(case_.widths, Kind::Sigmoid), MSE(), case_.batch * 3 / 2);
  options_.clip_norm = 0.25;
  expect_epochs_match(problem, SGD{.lr = 0.1, .momentum = 0.5}, options_);

  const Problem batch = problem.rows(0, case_.batch);
  const Sequential model = problem.model(Device::cuda());
  Trainer trainer(model, MSE(), SGD(), options_);
  ASSERT_EQ(trainer.executor(), Executor::Fused) << trainer.executor_reason();
  for (int i = 0; i < 2; ++i) trainer.backward(batch.dataset(Device::cuda()));
  const Arrays expected =
      batch.reference_model(trainer).gradients(MSE(), batch.inputs, batch.targets).parameters;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(near(download(trainer.gradients().at(model.parameters()[i].name)), scaled(expected[i], 2),
                     batch.step_tolerance(Precision::BF16)));
  }
}

HL_SUITE(ClippingFaultTest, every_executor());

/// Finite everywhere, with an infinite slope.
HOTLOOP_FUNCTION(Cliff,
  float value(float output, float target) const { return output - target; }
  float derivative(float /*output*/, float target) const { return target > 100.0F ? INFINITY : 1.0F; }
);

TEST_P(ClippingFaultTest, AGradientThatIsNotFiniteChangesNothing) {
  const Problem problem = make_problem(chain({13, 37, 21, 3}, Kind::Tanh), MSE(), 16);
  const Dataset rows = problem.dataset(device());
  const Sequential model = problem.model(device());
  const Arrays start = parameters_of(model);
  TrainerOptions own = options(8);
  own.clip_norm = 1.0;
  Trainer trainer(model, CustomLoss(Cliff{}), SGD(), own);
  EXPECT_ERROR(NonFiniteLoss, trainer.fit({rows.inputs, rows.targets + 200}), "gradient", "step 1");
  EXPECT_TRUE(equal(parameters_of(model), start));
  EXPECT_EQ(trainer.fit(rows).steps, 2);
}

}  // namespace
}  // namespace hl::test
