// A model's first values, names, summary and copies.
#include <cmath>
#include <sstream>

#include "support/test.hpp"

namespace hl::test {
namespace {

Array initialized(const Initializer& initializer, const Shape& shape, std::uint64_t seed = 1,
                  Device device = TargetTest::device()) {
  const Tensor values = Tensor::full(shape, kNaN, DType::F32, device);
  initializer(values, seed);
  return download(values);
}

double moment_of(const Array& x, double power) {
  return reduced(Reduction::Mean, mapped(x, [=](double value) { return std::pow(value, power); })).values[0];
}

Sequential assorted_model() {
  return {Embedding(3, {{1, 10, 4}}),
          FourierFeatures(6, 4),
          Residual({LayerNorm(8), Linear(8, 8, {.bias = false}), GELU()}),
          BatchNorm(8),
          Dropout(0.25),
          RMSNorm(8),
          Linear(8, 2)};
}

HL_SUITE(InitializerTest, every_device());

TEST_P(InitializerTest, EachHasItsDistribution) {
  struct Case {
    Initializer initializer;
    double deviation;
    bool is_uniform;
  };
  const double root3 = std::sqrt(3.0);
  const std::vector<Case> cases{{init::uniform(0.5), 0.5 / root3, true},
                                {init::normal(0.5), 0.5, false},
                                {init::kaiming_uniform(), std::sqrt(2.0 / 400), true},
                                {init::kaiming_normal(3), 3.0 / 20, false},
                                {init::xavier_uniform(2), 2 * std::sqrt(2.0 / 500), true},
                                {init::xavier_normal(), std::sqrt(2.0 / 500), false},
                                {init::siren_first(), 1.0 / 400 / root3, true},
                                {init::siren(), std::sqrt(6.0 / 400) / 30 / root3, true}};
  for (std::size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(i);
    const Array values = initialized(cases[i].initializer, {100, 400});
    // Five deviations of each moment over 40,000 normal draws.
    const Array unit = scaled(values, 1 / cases[i].deviation);
    EXPECT_NEAR(moment_of(unit, 1), 0, 0.025);
    EXPECT_NEAR(moment_of(unit, 2), 1, 0.036);
    EXPECT_NEAR(moment_of(unit, 4), cases[i].is_uniform ? 1.8 : 3, 0.25);
    EXPECT_EQ(static_cast<bool>(each_near(unit, filled(unit.shape, 0), 0, root3 + 1e-6)),
              cases[i].is_uniform);
    EXPECT_TRUE(equal(values, initialized(cases[i].initializer, {100, 400}, 1, Device::cpu())));
    EXPECT_FALSE(equal(values, initialized(cases[i].initializer, {100, 400}, 2)));
  }
}

TEST_P(InitializerTest, OrthogonalGivesOrthonormalRowsOrColumns) {
  for (const Shape& shape : {Shape{1, 1}, Shape{1, 9}, Shape{9, 1}, Shape{37, 37}, Shape{13, 67},
                             Shape{131, 64}, Shape{150, 150}}) {
    const Array values = initialized(init::orthogonal(2), shape);
    const Array wide = shape[0] <= shape[1] ? values : transposed(values);
    EXPECT_TRUE(near(reference::matmul(wide, transposed(wide)), scaled(identity(wide.shape[0]), 4),
                     tolerance(Precision::FP32)))
        << to_string(shape);
  }
  // A plain QR factorization would give the corner the same sign every time.
  int positive = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed)
    positive += initialized(init::orthogonal(), {3, 3}, seed).values[0] > 0 ? 1 : 0;
  EXPECT_NEAR(positive, 50, 25);
}

HL_SUITE(ModelTest, every_device());

TEST_P(ModelTest, LinearTakesItsInitializers) {
  const Sequential model{Linear(3, 2, {.weight_init = init::constant(2), .bias_init = init::constant(-1)})};
  model.initialize(0, device());
  EXPECT_TRUE(equal(parameters_of(model), {filled({2, 3}, 2), filled({2}, -1)}));
}

TEST_P(ModelTest, ParametersHavePyTorchsNamesAndFirstValues) {
  const Sequential model = assorted_model();
  model.initialize(0, device());
  std::string names;
  for (const Parameter& own : model.parameters()) {
    names += own.name + (own.role == Role::Trained   ? " "
                         : own.role == Role::Tracked ? "(tracked) "
                                                     : "(fixed) ");
    if (own.value.rank() == 2 || own.name == "6.bias") continue;
    const bool is_one = own.name.ends_with("weight") || own.name.ends_with("var");
    EXPECT_TRUE(equal(own.value, filled({8}, is_one ? 1 : 0))) << own.name;
  }
  EXPECT_EQ(names,
            "0.0.weight 1.frequencies(fixed) 2.0.weight 2.0.bias 2.1.weight 3.weight 3.bias "
            "3.running_mean(tracked) 3.running_var(tracked) 5.weight 6.weight 6.bias ");
}

TEST_P(ModelTest, ACloneHasItsOwnParameters) {
  const Sequential model = assorted_model();
  model.initialize(3, device());
  const Arrays before = parameters_of(model);
  const Sequential copy = model.clone();
  model.initialize(4, device());
  EXPECT_FALSE(equal(parameters_of(model), before));
  EXPECT_TRUE(equal(parameters_of(copy), before));
  EXPECT_EQ(copy.parameters()[0].value.device(), device());
}

TEST(Summary, ListsTheLayersAndCountsTheParameters) {
  std::ostringstream out;
  out << '\n' << assorted_model();
  EXPECT_EQ(out.str(), R"(
     layer                          outputs  parameters
0    Embedding(3, 1 categorical)          6          40
1    FourierFeatures(6, 4)                8
2    Residual                             8
2.0  LayerNorm(8)                         8          16
2.1  Linear(8, 8)                         8          64
2.2  GELU                                 8
3    BatchNorm(8)                         8          16
4    Dropout(0.25)                        8
5    RMSNorm(8)                           8           8
6    Linear(8, 2)                         2          18
3 inputs, 162 trained parameters and 40 others)");
}

}  // namespace
}  // namespace hl::test
