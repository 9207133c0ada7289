// What the fused kernels make of objectives with derivatives. It needs no GPU.
#include "fused/equation_program.hpp"
#include "kernels/jit/compiler.hpp"
#include "layers/traced.hpp"
#include "support/equations.hpp"
#include "support/expect.hpp"

namespace hl::test {
namespace {

namespace derivatives = fused::derivatives;
using Vars = EquationCase::Vars;
using RowLoss = std::function<Var(const Vars&)>;

constexpr fused::Hardware kLargeGpu{90, 132, 227 * 1024, true, 8};
constexpr fused::Hardware kSmallGpu{86, 28, 99 * 1024, false};

derivatives::Equation equation_of(const Shape& parts, const RowLoss& loss) {
  std::vector<Shape> rows;
  for (const std::int64_t width : parts) rows.push_back({width});
  const Sequential objective{Traced::of("Objective", rows, loss, /*is_objective=*/true)};
  const ModelStorage& storage = ModelStorage::of(objective);
  return derivatives::match(storage, {storage.slots.size(), {math::Treatment::Elementwise, 0}});
}

derivatives::Equation equation_of(const EquationCase& own) {
  const Sequential u = own.network();
  return equation_of(own.parts, [&](const Vars& in) { return own.loss(u, in); });
}

/// For rows of two columns.
std::string obstacle_of(const RowLoss& loss, const fused::Hardware& gpu = kLargeGpu) {
  try {
    static_cast<void>(derivatives::EquationProgram(equation_of({2}, loss), 1024, gpu));
  } catch (const derivatives::Obstacle& obstacle) {
    return obstacle.what();
  }
  return "";
}

std::string obstacle_of(const Sequential& u, const fused::Hardware& gpu = kLargeGpu) {
  return obstacle_of([&](const Vars& in) { return square(laplacian(u(in[0]), in[0])); }, gpu);
}

TEST(Equation, CarriesTheDerivativesThatTheLossReads) {
  const std::map<std::string, int> channels{{"poisson", 5}, {"heat", 5},   {"wave", 5},        {"burgers", 5},
                                            {"eikonal", 4}, {"flow", 4},   {"three_calls", 5}, {"inverse", 5},
                                            {"module", 4},  {"shallow", 3}};
  for (const auto& [name, count] : channels)
    EXPECT_EQ(equation_of(equation_case(name)).shapes.channels, count) << name;

  const Sequential u = smooth_network({3, 8, 1}, {Tanh()})();
  const auto one_slope = [&](const Vars& in) { return gradient(u(in[0]), in[0]).slice(1, 2, 3) + u(in[0]); };
  EXPECT_EQ(equation_of({3}, one_slope).shapes.channels, 2);
}

TEST(Equation, SaysWhichNetworksItCannotServe) {
  EXPECT_TRUE(mentions(obstacle_of({Linear(2, 64), LayerNorm(64), Linear(64, 64), Tanh(), Linear(64, 1)}),
                       {"chain", "LayerNorm"}));
  EXPECT_TRUE(
      mentions(obstacle_of({Linear(2, 64), Residual{Linear(64, 64), Tanh()}, Linear(64, 1)}), {"chain"}));
  EXPECT_TRUE(mentions(obstacle_of({Linear(2, 8), Tanh(), Linear(8, 3), Softmax()}), {"Softmax"}));
  EXPECT_TRUE(mentions(obstacle_of({Linear(2, 1), Tanh()}), {"chain"}));
  EXPECT_TRUE(mentions(obstacle_of(smooth_network({2, 300, 1}, {Tanh()})()), {"256", "300"}));
  const Sequential wide = smooth_network({2, 160, 160, 1}, {Tanh()})();
  EXPECT_EQ(obstacle_of(wide), "");
  EXPECT_TRUE(mentions(obstacle_of(wide, kSmallGpu), {"shared memory"}));
}

TEST(Equation, SaysWhichLossesItCannotServe) {
  const Sequential u = smooth_network({2, 8, 2}, {Tanh()})();
  const Sequential v = u.clone();
  const Sequential first{Linear(2, 8)};
  const Sequential last{Linear(8, 1)};
  const auto bend = [&](const Vars& in) { return laplacian(u(in[0]), in[0]); };
  const std::vector<std::pair<RowLoss, const char*>> refused{
      {[&](const Vars& in) { return derivative(u(in[0]), in[0], {0, 0, 1}); }, "third derivative"},
      {[&](const Vars& in) { return laplacian(derivative(u(in[0]), in[0], {0}), in[0]); },
       "third derivative"},
      {[&](const Vars& in) { return bend(in) - v(in[0]); }, "one chain"},
      {[&](const Vars& in) { return bend(in) - u(in[0] + u(in[0])); }, "one chain"},
      {[&](const Vars& in) { return bend(in) - frozen(u, in[0]); }, "frozen"},
      {[&](const Vars& in) { return bend(in) - u(in[0] * Module::parameter("scale", {2})); },
       "trained parameter"},
      {[&](const Vars& in) { return bend(in) - normal_like(in[0]); }, "arithmetic"},
      {[&](const Vars& in) { return sum(bend(in)); }, "sums over the rows"},
      {[&](const Vars& in) { return square(mean(bend(in))); }, "ties rows"},
      {[&](const Vars& in) { return mean(bend(in)) * mean(in[0]); }, "ties rows"},
      {[&](const Vars& in) { return mean(square(bend(in) - mean(bend(in)))); }, "ties rows"},
      {[&](const Vars& in) { return bend(in) + mean(bend(in)); }, "ties rows"},
      {[&](const Vars& in) { return gradient(mean(u(in[0])), in[0]); }, "ties rows"},
      {[&](const Vars& in) { return gradient(last(log(square(first(in[0])))), in[0]); }, "not finite at 0"},
  };
  for (const auto& [loss, reason] : refused) EXPECT_TRUE(mentions(obstacle_of(loss), {reason}));
}

TEST(Equation, FitsEachGpuAndSpreadsASmallBatch) {
  for (const EquationCase& own : equation_cases()) {
    for (const fused::Hardware& gpu : {kLargeGpu, kSmallGpu}) {
      const derivatives::Equation equation = equation_of(own);
      EXPECT_LE(derivatives::EquationProgram(equation, 1 << 20, gpu).plan.shared_bytes(), gpu.shared_bytes)
          << own;
      EXPECT_EQ(derivatives::EquationProgram(equation, 128, gpu).plan.points(), derivatives::kTilePoints)
          << own;
    }
  }
}

TEST(Equation, CompilesForEachGpu) {
  const std::map<std::string, fused::Hardware> gpus{{"burgers", {80, 108, 163 * 1024, false}},
                                                    {"heat", kSmallGpu},
                                                    {"module", kLargeGpu},
                                                    {"shallow", {120, 170, 99 * 1024, true, 8}}};
  for (const auto& [name, gpu] : gpus) {
    if (!jit::compiler_problem(gpu.architecture).empty()) continue;
    const derivatives::EquationProgram program(equation_of(equation_case(name)), 4096, gpu);
    EXPECT_TRUE(
        mentions(jit::compile(program.source, gpu.architecture, jit::Math::Exact), {"derivatives_pass"}))
        << name;
  }
}

}  // namespace
}  // namespace hl::test
