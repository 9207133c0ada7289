// The fused executor over the range of models that it serves, with and without Hopper's features.
#include <array>
#include <cmath>
#include <tuple>

#include "support/scratch.hpp"
#include "support/test.hpp"
#include "tensor/gpu.hpp"

namespace hl::test {
namespace {

/// The parameters are whether the portable path is forced, and a seed.
class FusedCase : public testing::TestWithParam<std::tuple<bool, int>> {
 protected:
  void SetUp() override { require(fused_trainers().front()); }

  static TrainerOptions options(std::int64_t batch, Executor executor = Executor::Fused) {
    return {.batch = batch, .seed = seed(), .executor = executor, .precision = Precision::BF16};
  }
  static std::uint64_t seed() { return static_cast<std::uint64_t>(std::get<1>(GetParam())); }

  /// As likely to be small as large.
  std::int64_t size(double low, double high) {
    return std::llround(low * std::pow(high / low, random_.real()));
  }

  Problem draw(const Shape& widths, std::int64_t rows, Kind activation) {
    const Loss loss = widths.back() > 1 && random_.integer(0, 1) == 1 ? Loss(CrossEntropy()) : MSE();
    return make_problem(chain(widths, activation, random_.integer(0, 3) > 0), loss, rows, seed());
  }

  Shape draw_widths(std::int64_t hidden_layers, double widest_hidden, double widest_end) {
    Shape widths{size(1, widest_end)};
    for (std::int64_t i = 0; i < hidden_layers; ++i) widths.push_back(size(8, widest_hidden));
    widths.push_back(size(1, widest_end));
    return widths;
  }

  /// One step on the problem's rows, as part of a batch of `batch`, and a prediction.
  static void expect_matches(const Problem& problem, std::int64_t batch) {
    expect_step_matches(problem, options(batch));
    SCOPED_TRACE(problem.description());
    Trainer trainer(problem.model(Device::cuda()), problem.loss, SGD(), options(batch));
    EXPECT_TRUE(near(download(trainer.predict(problem.dataset(Device::cuda()))),
                     problem.reference_model(trainer).predict(problem.inputs),
                     problem.step_tolerance(Precision::BF16)));
  }

  /// Shuffled epochs that end in a partial batch follow `eager`, and repeat bit for bit.
  static void expect_tracks_eager(const Problem& problem, std::int64_t batch, std::int64_t epochs) {
    SCOPED_TRACE(problem.description());
    const Dataset data = problem.dataset(Device::cuda());
    const auto change = [&](Executor executor) {
      const Sequential model = problem.model(Device::cuda());
      TrainerOptions settings = options(batch, executor);
      settings.schedule = Cosine();
      Trainer(model, problem.loss, Adam{.lr = 1e-4, .eps = 0.1}, settings).fit(data, {.epochs = epochs});
      return problem.change(model);
    };
    const Arrays fused = change(Executor::Fused);
    EXPECT_TRUE(near(fused, change(Executor::Eager), problem.run_tolerance(Precision::BF16)));
    EXPECT_TRUE(equal(fused, change(Executor::Fused)));
  }

  static void expect_changes_nothing(const Problem& problem) {
    const Sequential model = problem.model(Device::cuda());
    const Dataset data = problem.dataset(Device::cuda());
    Trainer trainer(model, MSE(), Adam(), options(data.rows()));
    trainer.step(data.inputs, data.targets);
    EXPECT_ERROR(NonFiniteLoss, trainer.last_loss(), "step");
    EXPECT_TRUE(equal(parameters_of(model), problem.start.parameters));
  }

  ScopedVariable portable_{"HOTLOOP_PORTABLE", std::get<0>(GetParam()) ? "1" : nullptr};
  Random random_{1000 + seed()};
};

std::string fused_case_name(const testing::TestParamInfo<FusedCase::ParamType>& info) {
  std::string name = std::get<0>(info.param) ? "cuda_portable_" : "cuda_";
  return name.append(std::to_string(std::get<1>(info.param)));
}

class FusedSmallBatchTest : public FusedCase {};
INSTANTIATE_TEST_SUITE_P(, FusedSmallBatchTest, testing::Combine(testing::Bool(), testing::Range(0, 16)),
                         fused_case_name);

TEST_P(FusedSmallBatchTest, AStepMatchesTheReference) {
  const Shape widths = draw_widths(1 + static_cast<std::int64_t>(seed() % 8), 512, 900);
  const std::int64_t rows = size(1, 1500);
  const Kind activation = rows <= 100 ? Kind::ReLU : widths.size() <= 4 ? Kind::Sigmoid : Kind::Tanh;
  const Problem problem = draw(widths, rows, activation);
  expect_matches(activation == Kind::ReLU ? clear_of_kinks(problem) : problem, rows + size(1, 40) - 1);
}

class FusedTest : public FusedCase {};
INSTANTIATE_TEST_SUITE_P(, FusedTest, testing::Combine(testing::Bool(), testing::Range(0, 4)),
                         fused_case_name);

TEST_P(FusedTest, WideLayersMatchTheReference) {
  Shape widths{size(200, 900)};
  for (std::uint64_t i = 0; i <= 2 * seed(); ++i) widths.push_back(i == 0 ? 512 : size(250, 512));
  widths.push_back(size(100, 600));
  const std::int64_t rows = std::int64_t{19} << (2 * seed());
  expect_matches(draw(widths, rows, Kind::Tanh), rows);
}

TEST_P(FusedTest, TheWidestLayersMatchTheReference) {
  const std::int64_t rows = std::int64_t{11} << seed();
  expect_matches(draw({size(10, 100), size(513, 1024), 1024, size(1, 100)}, rows, Kind::Tanh), rows);
}

TEST_P(FusedTest, EndsTooWideForSharedMemoryMatchTheReference) {
  const Shape widths = seed() % 2 == 0 ? Shape{20011, 24, 7} : Shape{11, 24, 9001};
  const Loss loss = seed() < 2 ? Loss(MSE()) : CrossEntropy();
  expect_matches(make_problem(chain(widths, Kind::Tanh), loss, 21), 21);
}

TEST_P(FusedTest, ALargeBatchMatchesTheReference) {
  const std::int64_t rows = size(20000, 90000);
  const Shape widths = draw_widths(1 + static_cast<std::int64_t>(seed()), 64, 40);
  for (const Kind activation : {Kind::Tanh, Kind::ReLU}) expect_matches(draw(widths, rows, activation), rows);
}

// On Hopper these have one to four groups of carriers and one or two of learners, whose shares overhang the
// matrices. The rows leave the last blocks of the batch without a turn.
TEST_P(FusedTest, EveryDivisionOfTheStreamMatchesTheReference) {
  const std::array<std::array<Shape, 2>, 4> widths{{{{{7, 20, 12}, {32, 128, 128, 128, 1}}},
                                                    {{{32, 64, 64, 64, 3}, {9, 90, 70, 100, 21}}},
                                                    {{{30, 120, 128, 16}, {200, 40, 8}}},
                                                    {{{3, 64, 64, 64, 64, 64, 64, 1}, {5, 200, 9}}}}};
  const std::int64_t batch = seed() == 0 ? 33000 : 25000;
  for (const Shape& own : widths.at(seed())) expect_matches(draw(own, 4500, Kind::SiLU), batch);
}

// On Hopper the weights of these pass through a ring, for one group of carriers or two. The last has three
// slabs.
TEST_P(FusedTest, AWideNetworkOnALargeBatchMatchesTheReference) {
  const std::array<Shape, 4> widths{
      {{32, 512, 512, 1}, {9, 150, 470, 390, 21}, {130, 300, 129, 40}, {5, 130, 190, 3}}};
  const std::array<std::int64_t, 4> rows{1500, 1301, 4300, 34001};
  const std::int64_t batch = std::max<std::int64_t>(rows.at(seed()), seed() == 0 ? 8192 : 25000);
  expect_matches(draw(widths.at(seed()), rows.at(seed()), seed() % 2 == 0 ? Kind::SiLU : Kind::Tanh), batch);
}

TEST_P(FusedTest, AHundredSmallStepsTrackEager) {
  const std::int64_t batch = size(20, 300);
  const Shape widths = draw_widths(1 + static_cast<std::int64_t>(seed()), 512, 300);
  expect_tracks_eager(draw(widths, 4 * batch + batch / 3, Kind::Tanh), batch, 20);
}

// On Hopper the upper layers of this and the next learn while the deltas still go down. The last batch takes
// more blocks than a GPU holds at once.
TEST_P(FusedTest, StepsOfADeepAndWideNetworkTrackEager) {
  const std::int64_t batch = std::array{30, 300, 700, 4500}.at(seed());
  Architecture layers = chain({37, 130, 301, 420, 290, 350, 11}, Kind::Tanh);
  if (seed() % 2 == 1) layers.insert(layers.begin() + 7, spec::norm(Kind::LayerNorm, 290));
  if (seed() == 2) layers.insert(layers.begin() + 6, spec::residual(chain({420, 200, 420}, Kind::Tanh)));
  expect_tracks_eager(make_problem(layers, MSE(), 2 * batch + batch / 3), batch, 10);
}

TEST_P(FusedTest, ANaNChangesNoLayerOfADeepAndWideNetwork) {
  const std::int64_t rows = std::int64_t{25} << (2 * seed());
  Problem problem = make_problem(chain({6, 200, 300, 300, 300, 3}, Kind::Tanh), MSE(), rows);
  problem.targets.at(rows - 1, 2) = kNaN;
  expect_changes_nothing(problem);
}

TEST_P(FusedTest, AHundredLargeStepsTrackEager) {
  const std::int64_t batch = size(20000, 40000);
  expect_tracks_eager(draw(draw_widths(2, 64, 40), batch + batch / 3, Kind::Tanh), batch, 50);
}

TEST_P(FusedTest, LargeStepsOfAWideNetworkTrackEager) {
  const std::int64_t batch = size(20000, 70000);
  const Shape widths{size(1, 100), size(150, 512), size(150, 512), size(1, 30)};
  expect_tracks_eager(draw(widths, batch + batch / 3, seed() % 2 == 0 ? Kind::ReLU : Kind::Tanh), batch, 10);
}

TEST_P(FusedTest, ANaNInALargeBatchChangesNothing) {
  const std::int64_t rows = 30011;
  Problem problem = make_problem(chain({6, 20, 3}, Kind::ReLU), MSE(), rows);
  problem.inputs.at(random_.integer(0, rows - 1), 2) = kNaN;
  expect_changes_nothing(problem);
}

HL_SUITE(FusedChoiceTest, fused_trainers());

TEST_P(FusedChoiceTest, AutoTakesItForASmallModel) {
  const Trainer trainer(make_model(chain({30, 100, 70, 2}, Kind::ReLU)), MSE(), SGD(), {.batch = 100});
  EXPECT_EQ(trainer.executor(), Executor::Fused);
}

TEST_P(FusedChoiceTest, ALargeBatchGetsEveryBitOfTheBiases) {
  const std::vector<float> biases{1234.5677F, -3.0517578e-5F * 1.2345678F, -INFINITY};
  const Sequential model{Linear(4, 8), ReLU(), Linear(8, 3)};
  Trainer trainer(model, MSE(), SGD(), {.batch = 8192});
  model.parameters()[2].value.copy_from(Tensor::zeros({3, 8}));
  model.parameters()[3].value.copy_from(Tensor::from(biases, {3}));
  EXPECT_EQ(trainer.predict(Tensor::normal({8192, 4}, 0)).slice(0, 8191, 8192).to_vector<float>(), biases);
}

TEST_P(FusedChoiceTest, AutoLeavesItWhereCublasWins) {
  const Trainer trainer(make_model(chain({512, 512, 512, 512}, Kind::ReLU)), MSE(), SGD(), {.batch = 65536});
  EXPECT_EQ(trainer.executor(), Executor::Graph);
  EXPECT_TRUE(mentions(trainer.executor_reason(), {"cuBLAS is faster"}));
}

TEST_P(FusedChoiceTest, AutoLeavesTheWidestLayersSooner) {
  const Trainer trainer(make_model(chain({32, 1024, 1024, 1024, 1}, Kind::ReLU)), MSE(), SGD(),
                        {.batch = 1024});
  EXPECT_EQ(trainer.executor(), Executor::Graph);
  EXPECT_TRUE(mentions(trainer.executor_reason(), {"cuBLAS is faster"}));
}

Executor choice_for(const Shape& widths, std::int64_t batch) {
  return Trainer(make_model(chain(widths, Kind::ReLU)), MSE(), SGD(), {.batch = batch}).executor();
}

TEST_P(FusedChoiceTest, AutoKeepsItForWidthsThatCublasHandlesBadly) {
  EXPECT_EQ(choice_for({784, 256, 256, 10}, 16384), Executor::Graph);
  EXPECT_EQ(choice_for({789, 255, 255, 10}, 16384), Executor::Fused);
  EXPECT_EQ(choice_for({824, 888, 10}, 3552), Executor::Graph);
  EXPECT_EQ(choice_for({827, 885, 10}, 3552), Executor::Fused);
  EXPECT_EQ(choice_for({20000, 128, 3}, 32), Executor::Graph);
  EXPECT_EQ(choice_for({20001, 127, 3}, 32), Executor::Fused);
}

TEST_P(FusedChoiceTest, AutoDoesNotBuyThatWithMemory) {
  EXPECT_EQ(choice_for({789, 255, 255, 10}, 131072), Executor::Graph);
}

TEST_P(FusedChoiceTest, AutoTakesTheWidestLayersForSmallBatchesWithClusters) {
  const bool has_clusters = gpu::properties(device()).architecture >= 90;
  EXPECT_EQ(choice_for({1024, 1024, 1024, 10}, 128), has_clusters ? Executor::Fused : Executor::Graph);
  EXPECT_EQ(choice_for({1024, 1024, 1024, 10}, 512), Executor::Graph);
  const ScopedVariable portable("HOTLOOP_PORTABLE", "1");
  EXPECT_EQ(choice_for({1024, 1024, 1024, 10}, 128), Executor::Graph);
  EXPECT_EQ(choice_for({100, 1000, 10}, 256), Executor::Fused);
}

TEST_P(FusedChoiceTest, AVeryWideNetworkPredictsAsUnderGraphWithItsLatestWeights) {
  const Problem problem = make_problem(chain({20, 600, 3}, Kind::Tanh), MSE(), 40);
  const Dataset data = problem.dataset(Device::cuda());
  const Sequential model = problem.model(Device::cuda());
  Trainer trainer(model, MSE(), SGD(), options(40));
  for (int i = 0; i < 2; ++i) {
    trainer.step(data.inputs, data.targets);
    Trainer twin(model.clone(), MSE(), SGD(), {.executor = Executor::Graph, .precision = Precision::BF16});
    EXPECT_EQ(trainer.predict(data).to_vector(), twin.predict(data).to_vector());
  }
}

TEST_P(FusedChoiceTest, APopulationStopsAtWidth512) {
  const Population population(make_model(chain({4, 513, 2}, Kind::ReLU)), MSE(), SGD(),
                              std::vector<Member>(2), {});
  EXPECT_EQ(population.executor(), Executor::Graph);
  EXPECT_TRUE(mentions(population.executor_reason(), {"512"}));
}

TEST_P(FusedChoiceTest, AMissingBiasStaysZeroBetweenSchedules) {
  const Problem problem = make_problem(chain({20, 40, 3}, Kind::Tanh, /*bias=*/false), MSE(), 5000);
  const Tensor inputs = problem.dataset(Device::cuda()).inputs;
  Trainer trainer(problem.model(Device::cuda()), MSE(), SGD(), options(5000));
  const std::vector<float> few = trainer.predict(inputs.slice(0, 0, 10)).to_vector();
  static_cast<void>(trainer.predict(inputs));
  EXPECT_EQ(trainer.predict(inputs.slice(0, 0, 10)).to_vector(), few);
}

TEST_P(FusedChoiceTest, ServesItsLargestModelInTheLeastSharedMemory) {
  const ScopedVariable portable("HOTLOOP_PORTABLE", "1");
  expect_step_matches(make_problem(chain(Shape(10, 512), Kind::Tanh), MSE(), 19), options(19));
}

TEST_P(FusedChoiceTest, SaysWhatItCannotServe) {
  const auto expect_refused = [](const Sequential& model, Precision precision, std::string_view cause) {
    TrainerOptions settings{.executor = Executor::Fused, .precision = precision};
    EXPECT_ERROR(ValueError, Trainer(model, MSE(), SGD(), settings), "fused", cause);
    settings.executor = Executor::Auto;
    const Trainer trainer(model, MSE(), SGD(), settings);
    EXPECT_EQ(trainer.executor(), Executor::Graph);
    EXPECT_TRUE(mentions(trainer.executor_reason(), {cause}));
  };
  expect_refused(make_model(chain({4, 8, 2}, Kind::ReLU)), Precision::FP32, "fp32");
  expect_refused(make_model(chain({4, 1025, 2}, Kind::ReLU)), Precision::BF16, "1024");
  expect_refused(make_model(chain(Shape(11, 4), Kind::ReLU)), Precision::BF16, "8 hidden layers");
  expect_refused({Linear(4, 2)}, Precision::BF16, "no hidden layer");
  expect_refused({Linear(4, 8), Tanh(), BatchNorm(8), Linear(8, 2)}, Precision::BF16, "layer 2");
  expect_refused({Tanh(), Linear(4, 8), Linear(8, 2)}, Precision::BF16, "layer 0");
  expect_refused({Linear(4, 8), Residual{Linear(8, 8)}}, Precision::BF16, "Residual");
}

}  // namespace
}  // namespace hl::test
