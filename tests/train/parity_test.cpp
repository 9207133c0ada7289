// 50 fp32 steps end where PyTorch's do. fixtures/make_parity.py has the same recipes, and records its
// results.
#include <fstream>
#include <map>

#include "support/scratch.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

std::map<std::string, Array> read_parity_fixture(const std::string& name) {
  std::ifstream file(fixture_path(name + ".txt"));
  std::string key;
  std::getline(file, key);  // PyTorch's version.
  std::map<std::string, Array> arrays;
  for (std::size_t rank = 0; file >> key >> rank;) {
    Shape shape(rank);
    for (std::int64_t& extent : shape) file >> extent;
    arrays[key] = filled(shape, kNaN);
    for (double& value : arrays[key].values) file >> value;
  }
  return arrays;
}

void expect_parity(const std::string& name, const Sequential& model, const Loss& loss,
                   const Optimizer& optimizer, TrainerOptions options = {}) {
  const std::map<std::string, Array> arrays = read_parity_fixture(name);
  ASSERT_FALSE(arrays.empty()) << "cannot read the fixture " << name;
  options.batch = 8;
  options.device = TargetTest::device();
  options.executor = TargetTest::GetParam().executor;
  options.precision = TargetTest::precision();
  Trainer trainer(model, loss, optimizer, options);
  for (const Parameter& own : model.parameters())
    own.value.copy_from(TargetTest::put(arrays.at("start/" + own.name)));

  const DType target_type = std::holds_alternative<CrossEntropy>(loss) ? DType::I32 : DType::F32;
  Dataset data{TargetTest::put(arrays.at("inputs")), TargetTest::put(arrays.at("targets"), target_type)};
  if (arrays.contains("weights")) data.weights = TargetTest::put(arrays.at("weights"));
  ASSERT_EQ(trainer.fit(data, {.epochs = 10, .shuffle = false}).steps, 50);

  // Both the values and their changes, which the starting values cannot hide.
  const auto expect_same = [&](const std::string& prefix, const Sequential& trained) {
    for (const Parameter& own : trained.parameters()) {
      const Array& start = arrays.at("start/" + own.name);
      const Array& end = arrays.at(prefix + own.name);
      EXPECT_TRUE(near(download(own.value), end, 1e-4)) << prefix << own.name;
      EXPECT_TRUE(near(difference(download(own.value), start), difference(end, start), 1e-4))
          << prefix << own.name;
    }
  };
  expect_same("end/", model);
  if (options.average_decay > 0) expect_same("average/", trainer.average());
}

Targets fp32_trainers() {
  Targets targets = every_trainer();
  std::erase_if(targets, [](const Target& target) { return target.precision != Precision::FP32; });
  return targets;
}

HL_SUITE(ParityTest, fp32_trainers());

TEST_P(ParityTest, Sgd) {
  expect_parity("sgd", {Linear(4, 7), ReLU(), Linear(7, 5), LeakyReLU(0.2), Linear(5, 3)}, MSE(),
                SGD{.lr = 0.1, .momentum = 0.8, .weight_decay = 0.01},
                {.schedule = Cosine{.floor = 0.1}, .clip_norm = 0.4});
}

TEST_P(ParityTest, Nesterov) {
  expect_parity(
      "nesterov",
      {Embedding(4, {{1, 5, 3}}), Linear(6, 7, {.bias = false}), BatchNorm(7), ELU(0.7), Linear(7, 3)}, L1(),
      SGD{.lr = 0.1, .momentum = 0.7, .nesterov = true},
      {.schedule = StepDecay{15, 0.5}, .average_decay = 0.9});
}

TEST_P(ParityTest, Adam) {
  expect_parity(
      "adam",
      {Linear(4, 6), LayerNorm(6), GELU(), Dropout(0.25), Residual({Linear(6, 6), GELUTanh()}), Linear(6, 3)},
      CrossEntropy{.label_smoothing = 0.1, .class_weights = {0.5, 2, 1}},
      Adam{.lr = 0.01, .weight_decay = 0.01}, {.warmup = 10});
}

TEST_P(ParityTest, AdamW) {
  expect_parity("adamw",
                {FourierFeatures(4, 4), Linear(8, 6), SiLU(), RMSNorm(6), Linear(6, 5), Mish(), Linear(5, 3)},
                Huber{0.5}, AdamW{.lr = 0.02, .weight_decay = 0.1},
                {.schedule = OneCycle(), .average_decay = 0.9, .frozen = {"1"}});
}

TEST_P(ParityTest, RMSprop) {
  expect_parity("rmsprop", {Linear(4, 7), Softplus(1.5), Linear(7, 5), Sine(2), Linear(5, 3)},
                BinaryCrossEntropy{2}, RMSprop{.lr = 0.003, .weight_decay = 0.01, .momentum = 0.5});
}

TEST_P(ParityTest, AGivenGradient) {
  expect_parity("given_gradient", {Linear(4, 5), Softmax(), Linear(5, 5), Tanh(), Linear(5, 3), LogSoftmax()},
                GivenGradient(), SGD{.lr = 0.05});
}

TEST_P(ParityTest, AUsersActivationAndLoss) {
  expect_parity("custom", {Linear(4, 7), Activation(Snake{2}), Linear(7, 3)}, CustomLoss(LogCosh()),
                RMSprop{.lr = 0.003});
}

TEST_P(ParityTest, WeightedRows) {
  expect_parity("weighted_rows", {Linear(4, 7), Sigmoid(), Linear(7, 3)}, CrossEntropy(), Adam{.lr = 0.02},
                {.clip_norm = 0.3});
}

}  // namespace
}  // namespace hl::test
