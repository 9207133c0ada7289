// Every way to train in bf16, against a reference that rounds where it does. The models are so small that the
// two seldom round a value differently, so the limits are far below bf16's own error.
#include <array>
#include <cmath>
#include <ostream>

#include "support/members.hpp"
#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

struct Bf16Path {
  const char* name;
  Executor executor;
  Rounding rounding;
  std::int64_t batch = 45;
  bool gpu = true;
  bool portable = false;
  bool population = false;
};

std::ostream& operator<<(std::ostream& out, const Bf16Path& path) { return out << path.name; }

/// `fused` takes the stream schedule from 4,096 rows, and the resident one for a population on Hopper.
constexpr std::array<Bf16Path, 9> kBf16Paths{{
    {.name = "cpu_eager", .executor = Executor::Eager, .rounding = Rounding::Layers, .gpu = false},
    {"cuda_eager", Executor::Eager, Rounding::Layers},
    {"cuda_graph", Executor::Graph, Rounding::Layers},
    {"cuda_rows", Executor::Fused, Rounding::Rows},
    {.name = "cuda_portable_rows", .executor = Executor::Fused, .rounding = Rounding::Rows, .portable = true},
    {"cuda_stream", Executor::Fused, Rounding::Stream, 4099},
    {.name = "cuda_portable_stream",
     .executor = Executor::Fused,
     .rounding = Rounding::Stream,
     .batch = 4099,
     .portable = true},
    {.name = "cuda_resident",
     .executor = Executor::Fused,
     .rounding = Rounding::Resident,
     .batch = 77,
     .population = true},
    {.name = "cuda_portable_population",
     .executor = Executor::Fused,
     .rounding = Rounding::Rows,
     .portable = true,
     .population = true},
}};

class Bf16Test : public testing::TestWithParam<Bf16Path> {
 protected:
  void SetUp() override { require({GetParam().gpu, GetParam().executor, Precision::BF16}); }

  /// From the parameters of seed 0, since a population takes no others.
  static Problem draw(Architecture layers, const Loss& loss, std::int64_t rows = GetParam().batch) {
    // Some of cuBLAS's algorithms round a product before they add the bias. Only the last layer's is fp32.
    if (GetParam().gpu && GetParam().executor != Executor::Fused) {
      for (std::size_t i = 0; i + 1 < layers.size(); ++i) layers[i].bias = false;
    }
    return seeded(make_problem(layers, loss, rows), 0);
  }

  /// After one epoch, in order.
  static Arrays change(const Problem& problem, const Optimizer& optimizer) {
    const Bf16Path& path = GetParam();
    const TrainerOptions options{.batch = path.batch,
                                 .device = path.gpu ? Device::cuda() : Device::cpu(),
                                 .executor = path.executor,
                                 .precision = Precision::BF16};
    const Sequential model = problem.model(options.device);
    const Dataset data = problem.dataset(options.device);
    if (path.population) {
      Population population(model, problem.loss, optimizer, {{.seed = 7}, {.seed = 0}}, options);
      population.fit(data, {.shuffle = false});
      return problem.change(population.model(1));
    }
    Trainer(model, problem.loss, optimizer, options).fit(data, {.shuffle = false});
    return problem.change(model);
  }

  static Arrays expected_change(const Problem& problem, const Optimizer& optimizer,
                                Rounding rounding = GetParam().rounding) {
    reference::Trainer expected({problem.start.layers, problem.start.parameters, rounding}, problem.loss,
                                optimizer);
    expected.epoch(problem.inputs, problem.targets, GetParam().batch);
    return problem.change(expected.model().parameters);
  }

  /// So large a rate lifts the gradients above the rounding of the fp32 parameters.
  static constexpr SGD kLiftingSgd{.lr = 1024.0};
  /// An eighth of a unit in the last place of bf16.
  static constexpr double kLimit = 0x1p-10;

  ScopedVariable portable_{"HOTLOOP_PORTABLE", GetParam().portable ? "1" : nullptr};
};
INSTANTIATE_TEST_SUITE_P(, Bf16Test, testing::ValuesIn(kBf16Paths), testing::PrintToStringParamName());

// The stream and resident schedules go back through a ReLU with a mask of their own.
TEST_P(Bf16Test, GradientsThroughReluMatchTheReference) {
  // Only the resident schedule folds a Dropout into that mask. The stream schedule leaves it to the rows.
  const Architecture dropping{spec::linear(13, 40), spec::of(Kind::ReLU), spec::of(Kind::Dropout, 0.25),
                              spec::linear(40, 3)};
  for (const Problem& problem :
       {draw(chain({13, 37, 24, 3}, Kind::ReLU), MSE()),
        draw(chain({32, 64, 48, 10}, Kind::ReLU, false), CrossEntropy()), draw(dropping, MSE())}) {
    EXPECT_TRUE(near(change(problem, kLiftingSgd), expected_change(problem, kLiftingSgd), kLimit))
        << problem.description();
  }
}

TEST_P(Bf16Test, GradientsThroughSmoothActivationsMatchTheReference) {
  // The slope of Tanh follows from its output, and that of GELU does not.
  const Problem problem = draw({spec::linear(13, 37), spec::of(Kind::Tanh), spec::linear(37, 24),
                                spec::of(Kind::GELU), spec::linear(24, 3)},
                               MSE());
  const Arrays actual = change(problem, kLiftingSgd);
  const auto matches = [&](Rounding rounding) {
    return near(actual, expected_change(problem, kLiftingSgd, rounding), kLimit);
  };
  const testing::AssertionResult result = matches(GetParam().rounding);
  // On a GPU other than Hopper, every population takes the rows schedule.
  EXPECT_TRUE(result || (GetParam().population && matches(Rounding::Rows))) << result.message();
}

// Each input is half the size of the one before, so the first layer's gradients run from far above eps to far
// below it.
TEST_P(Bf16Test, AdamAtItsDefaultsMatchesTheReference) {
  const std::int64_t batch = GetParam().batch;
  Problem problem = draw(chain({32, 24, 20, 3}, Kind::ReLU), MSE(), 4 * batch + batch / 3);
  const Array sizes = mapped(counting({32}), [](double column) { return std::exp2(-column); });
  problem.inputs = combined(problem.inputs, sizes, std::multiplies<>());
  EXPECT_TRUE(near(change(problem, Adam()), expected_change(problem, Adam()), kLimit));
  EXPECT_TRUE(near(change(problem, AdamW()), expected_change(problem, AdamW()), kLimit));
}

}  // namespace
}  // namespace hl::test
