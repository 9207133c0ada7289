// Models: their widths, their parameters, and how those are drawn.
#include <cmath>
#include <string>

#include "support/test.hpp"

namespace hl::test {
namespace {

TEST(Sequential, KnowsItsWidths) {
  const Sequential model{Tanh(), Linear(5, 7), ReLU(), Linear(7, 3), Sigmoid()};
  EXPECT_EQ(model.layers().size(), 5U);
  EXPECT_EQ(model.layers()[3]->name(), "Linear(7, 3)");
  EXPECT_EQ(model.input_width(), 5);
  EXPECT_EQ(model.output_width(), 3);
}

TEST(Sequential, RefusesWidthsThatDoNotMeet) {
  EXPECT_ERROR(ShapeError, Sequential({Linear(5, 7), ReLU(), Linear(8, 3)}), "Linear(5, 7)|ReLU",
               "Linear(8, 3)", "7");
  EXPECT_ERROR(Error, Sequential(std::vector<AnyLayer>{}), "Sequential");
  EXPECT_ERROR(Error, Linear(0, 3), "Linear");
  EXPECT_ERROR(Error, Linear(3, -1), "Linear", "-1");
}

TEST(Sequential, DrawsFromSeedZeroAtFirstUse) {
  const Architecture layers = chain({5, 7, 3}, Kind::ReLU);
  const Sequential lazy = make_model(layers);
  const Sequential drawn = make_model(layers);
  drawn.initialize(0);
  EXPECT_TRUE(lazy.parameters()[0].value.device() == Device::automatic());
  EXPECT_TRUE(equal(parameters_of(lazy), parameters_of(drawn)));
}

HL_SUITE(SequentialTest, every_device());

TEST_P(SequentialTest, NamesParametersAsPyTorchDoes) {
  const Sequential model{Linear(5, 7), ReLU(), Linear(7, 2, {.bias = false}), Linear(2, 3)};
  model.initialize(1, device());
  std::string found;
  for (const auto& [name, value, role] : model.parameters()) {
    found += name + to_string(value.shape()) + " ";
    EXPECT_EQ(value.dtype(), DType::F32);
    EXPECT_TRUE(value.device() == device());
  }
  EXPECT_EQ(found, "0.weight[7, 5] 0.bias[7] 2.weight[2, 7] 3.weight[3, 2] 3.bias[3] ");
}

TEST_P(SequentialTest, LinearStartsUniformWithinTheRootOfItsInputs) {
  const Sequential model{Linear(16, 4000)};
  model.initialize(1, device());
  for (const Array& parameter : parameters_of(model)) {
    const Array unit = scaled(parameter, 4);
    const Array sizes = mapped(unit, [](double x) { return std::abs(x); });
    const double five_errors = 5 / std::sqrt(3.0 * static_cast<double>(unit.numel()));
    EXPECT_LE(reduced(Reduction::Max, sizes).values[0], 1.0);
    EXPECT_NEAR(reduced(Reduction::Mean, sizes).values[0], 0.5, five_errors / 2);
    EXPECT_NEAR(reduced(Reduction::Mean, unit).values[0], 0.0, five_errors);
  }
}

TEST_P(SequentialTest, EveryParameterOfEverySeedIsDrawnApart) {
  const Sequential model = make_model(chain({8, 8, 8}, Kind::ReLU));
  Arrays starts;
  for (const std::uint64_t seed : {0, 1, 2}) {
    model.initialize(seed, device());
    for (const Array& parameter : parameters_of(model)) {
      const Array start = sliced({{parameter.numel()}, parameter.values}, 0, 0, 8);
      for (const Array& earlier : starts) EXPECT_FALSE(equal(start, earlier));
      starts.push_back(start);
    }
  }
}

TEST_P(SequentialTest, ASeedGivesTheSameValuesOnEveryDevice) {
  const Sequential model = make_model(chain({13, 37, 5}, Kind::ReLU));
  model.initialize(3, Device::cpu());
  const Arrays expected = parameters_of(model);
  model.initialize(4, device());
  model.initialize(3, device());
  EXPECT_TRUE(equal(parameters_of(model), expected));
}

TEST_P(SequentialTest, CopiesAndViewsShareTheParameters) {
  const Sequential model{Linear(2, 3)};
  const std::vector<Sequential> copies{model};
  model.initialize(1, device());
  const Tensor bias = copies[0].parameters()[1].value;
  bias.fill(7);
  EXPECT_TRUE(equal(model.parameters()[1].value, filled({3}, 7)));
  model.initialize(2, device());
  EXPECT_TRUE(equal(bias, parameters_of(model)[1]));
}

TEST_P(SequentialTest, ATrainerDrawsMissingParametersFromItsSeed) {
  const Architecture layers = chain({5, 7, 3}, Kind::ReLU);
  const Sequential model = make_model(layers);
  const Trainer trainer(model, MSE(), SGD(), options(4, Constant(), 9));
  const Sequential expected = make_model(layers);
  expected.initialize(9, Device::cpu());
  EXPECT_TRUE(model.parameters()[0].value.device() == device());
  EXPECT_TRUE(equal(parameters_of(model), parameters_of(expected)));
}

TEST_P(SequentialTest, ACloneKeepsItsParametersUntilTheyAreDrawnAnew) {
  const Sequential model = make_model(chain({5, 7, 3}, Kind::ReLU));
  const Sequential copy = model.clone();
  const Trainer keeps(copy, MSE(), SGD(), options(4, Constant(), 9));
  EXPECT_TRUE(equal(parameters_of(copy), parameters_of(model)));

  const Sequential fresh(model.layers());
  const Trainer draws(fresh, MSE(), SGD(), options(4, Constant(), 9));
  copy.initialize(9, device());
  EXPECT_TRUE(equal(parameters_of(copy), parameters_of(fresh)));
  EXPECT_FALSE(equal(parameters_of(copy), parameters_of(model)));
}

TEST_P(SequentialTest, ATrainerMovesParametersThatExistToItsDevice) {
  const Problem problem = make_problem(chain({5, 7, 3}, Kind::ReLU), MSE(), 1);
  const Sequential model = problem.model(Device::cpu());
  for (const Device target : {device(), Device::cpu()}) {
    const Trainer trainer(model, MSE(), SGD(), {.seed = 9, .device = target});
    EXPECT_TRUE(model.parameters()[0].value.device() == target);
    EXPECT_TRUE(equal(parameters_of(model), problem.start.parameters));
  }
}

}  // namespace
}  // namespace hl::test
