// Populations on the fused executor over many shapes. The portable path always takes the rows schedule.
#include <tuple>

#include "support/members.hpp"
#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

/// The parameters are whether the portable path is forced, and a seed.
class FusedPopulationTest : public testing::TestWithParam<std::tuple<bool, int>> {
 protected:
  void SetUp() override { require(fused_trainers().front()); }

  static int seed() { return std::get<1>(GetParam()); }
  static TrainerOptions options(std::int64_t batch) {
    return {.batch = batch, .executor = Executor::Fused, .precision = Precision::BF16};
  }

  /// Most fit on one multiprocessor. The first is the `sweep` workload's.
  Architecture draw_layers(Kind activation) {
    if (seed() == 0) return chain({32, 128, 128, 1}, activation);
    Shape widths{random_.integer(1, 100)};
    for (int i = 0; i <= seed() % 4; ++i) widths.push_back(random_.integer(8, seed() < 8 ? 120 : 400));
    widths.push_back(random_.integer(2, seed() % 3 == 0 ? 64 : 10));
    Architecture layers = chain(widths, activation, seed() % 5 != 4);
    for (LayerSpec& layer : layers) layer.setting = layer.kind == Kind::Softplus ? 1.0 : 0.0;
    if (seed() % 2 == 1) layers.insert(layers.begin() + 2, spec::of(Kind::Dropout, 0.25));
    if (seed() % 4 == 3) layers.insert(layers.begin(), spec::of(Kind::Dropout, 0.1));
    return layers;
  }
  std::int64_t draw_batch() {
    return seed() == 0 ? 256 : seed() == 4 ? random_.integer(257, 380) : random_.integer(9, 128);
  }
  static Loss loss() { return seed() % 3 == 1 || seed() == 6 ? Loss(CrossEntropy()) : MSE(); }

  ScopedVariable portable_{"HOTLOOP_PORTABLE", std::get<0>(GetParam()) ? "1" : nullptr};
  Random random_{2000 + static_cast<std::uint64_t>(seed())};
};
INSTANTIATE_TEST_SUITE_P(, FusedPopulationTest, testing::Combine(testing::Bool(), testing::Range(0, 10)),
                         [](const auto& test) {
                           std::string name = std::get<0>(test.param) ? "cuda_portable_" : "cuda_";
                           return name.append(std::to_string(std::get<1>(test.param)));
                         });

TEST_P(FusedPopulationTest, AStepMatchesTheReference) {
  const Architecture layers = draw_layers(seed() % 3 == 2 ? Kind::Softplus : Kind::Tanh);
  const std::int64_t rows = draw_batch();
  const Problem problem = seeded(make_problem(layers, loss(), rows), 0);
  SCOPED_TRACE(problem.description());
  const SGD sgd{.lr = 1024.0};  // It lifts even a vanishing gradient above the rounding of the parameters.
  Population population(make_model(layers), problem.loss, sgd, {{.seed = 7}, {.seed = 0}}, options(rows));
  population.fit(problem.dataset(Device::cuda()), {.shuffle = false});

  const Rounding rounding = std::get<0>(GetParam()) ? Rounding::Rows : Rounding::Resident;
  reference::Trainer expected({problem.start.layers, problem.start.parameters, rounding}, problem.loss, sgd);
  const double loss = expected.step(problem.inputs, problem.targets);
  const double limit = problem.step_tolerance(Precision::BF16);
  ASSERT_EQ(population.result(1).epochs.size(), 1U);
  EXPECT_NEAR(population.result(1).epochs[0].loss, loss, limit * loss);
  EXPECT_TRUE(near(problem.change(population.model(1)), problem.change(expected.model().parameters), limit));
}

TEST_P(FusedPopulationTest, ManyStepsTrackATrainer) {
  const Architecture layers = draw_layers(Kind::ReLU);
  const auto batch = static_cast<std::int32_t>(draw_batch());
  const std::int32_t rows = 9 * batch + batch / 3;
  expect_members_match_trainers(
      make_problem(layers, loss(), rows), Adam{.lr = 1e-4, .eps = 0.1},
      {{.seed = 1}, {.seed = 2, .rows = row_range(batch, rows), .validation_rows = row_range(0, batch)}},
      options(batch), 5);
}

HL_SUITE(FusedPopulationEdgeTest, fused_trainers());

TEST_P(FusedPopulationEdgeTest, AnEpochMayTakeManyLaunches) {
  for (const Kind kind : {Kind::Tanh, Kind::Softmax}) {
    const Problem problem = make_problem(chain({6, 20, 2}, kind), Huber(), 2500);
    expect_members_match_trainers(problem, RMSprop{.lr = 1e-5, .eps = 0.1},
                                  {{.seed = 1}, {.seed = 2, .rows = row_range(0, 1100)}},
                                  options(4, OneCycle()), 2);
  }
}

TEST_P(FusedPopulationEdgeTest, ServesFourierFeaturesResidualsAndUsersStructs) {
  const Architecture plain{spec::fourier(3, 10), spec::linear(20, 24), spec::of(Kind::Snake, 1.0),
                           spec::linear(24, 2), spec::of(Kind::Sigmoid)};
  const Architecture residual{
      spec::linear(3, 24),
      spec::residual({spec::linear(24, 24), spec::of(Kind::GELU), spec::of(Kind::Dropout, 0.1)}),
      spec::linear(24, 2)};
  for (const Architecture& layers : {plain, residual}) {
    TrainerOptions settings = options(50);
    settings.average_decay = 0.5;
    Member second{.seed = 2, .validation_rows = row_range(0, 70)};
    if (layers.size() == residual.size()) second.dropout = 0.4;
    expect_members_match_trainers(make_problem(layers, CustomLoss(LogCosh()), 130), SGD(),
                                  {{.seed = 1}, second}, settings, 3);
  }
}

TEST_P(FusedPopulationEdgeTest, SaysWhenNotEvenOneMemberFits) {
  const Problem problem = make_problem(chain({6, 20, 2}, Kind::Tanh), MSE(), 50);
  Population population(make_model(problem.start.layers), MSE(), SGD(), {{}}, options(8));
  EXPECT_ERROR(ValueError, population.fit(problem.dataset(device()), {.memory_budget = 100}),
               "memory_budget");
}

}  // namespace
}  // namespace hl::test
