// Choosing executors and precisions, and moving between executors.
#include "support/test.hpp"

namespace hl::test {
namespace {

Sequential small_model() { return make_model(chain({4, 8, 3}, Kind::ReLU)); }

TEST(Executors, TheCpuRunsEagerInFp32) {
  for (const Precision asked : {Precision::Auto, Precision::TF32}) {
    const Trainer trainer(small_model(), MSE(), SGD(), {.device = Device::cpu(), .precision = asked});
    EXPECT_EQ(trainer.executor(), Executor::Eager);
    EXPECT_EQ(trainer.precision(), Precision::FP32);
  }
}

TEST(Executors, OneThatCannotServeIsAnError) {
  EXPECT_ERROR(ValueError,
               Trainer(small_model(), MSE(), SGD(), {.device = Device::cpu(), .executor = Executor::Graph}),
               "graph");
  Trainer trainer(small_model(), MSE(), SGD(), {.device = Device::cpu()});
  EXPECT_ERROR(ValueError, trainer.set_executor(Executor::Graph), "graph");
  EXPECT_EQ(trainer.executor(), Executor::Eager);
  trainer.step(Tensor::zeros({1, 4}, DType::F32, Device::cpu()),
               Tensor::zeros({1, 3}, DType::F32, Device::cpu()));
  EXPECT_EQ(trainer.steps(), 1);
}

HL_SUITE(AutoExecutorTest, every_device());

TEST_P(AutoExecutorTest, ChoosesAndSaysWhy) {
  Trainer trainer(small_model(), MSE(), SGD(), options(16));
  const Executor chosen = trainer.executor();
  EXPECT_NE(chosen, Executor::Auto);
  EXPECT_EQ(chosen == Executor::Eager, device().is_cpu());
  EXPECT_TRUE(trainer.precision() == Precision::FP32 || trainer.precision() == Precision::BF16);
  EXPECT_FALSE(trainer.executor_reason().empty());
  trainer.set_executor(Executor::Eager);
  trainer.set_executor(Executor::Auto);
  EXPECT_EQ(trainer.executor(), chosen);
}

HL_SUITE(ExecutorTest, every_trainer());

TEST_P(ExecutorTest, UsesWhatWasAskedFor) {
  const Trainer trainer(small_model(), MSE(), SGD(), options(16));
  EXPECT_TRUE(trainer.device() == device());
  EXPECT_EQ(trainer.executor(), GetParam().executor);
  EXPECT_EQ(trainer.precision(), precision());
  EXPECT_FALSE(trainer.executor_reason().empty());
}

TEST_P(ExecutorTest, TrainingMovesToEagerAndBack) {
  const Problem problem = make_problem(chain({16, 40, 24, 5}, Kind::Tanh), CrossEntropy(), 43);
  const Problem extra = problem.rows(0, 16);
  const Dataset data = problem.dataset(device());
  const Dataset batch = extra.dataset(device());
  const Adam adam{.lr = 5e-3, .eps = 1e-2};
  const Cosine cosine{.steps = 16, .floor = 0.1};
  const Sequential model = problem.model(device());
  Trainer trainer(model, problem.loss, adam, options(16, cosine));
  reference::Trainer expected = problem.reference_trainer(trainer, adam, cosine);
  for (const Executor next : {Executor::Eager, GetParam().executor, Executor::Eager, GetParam().executor}) {
    trainer.fit(data, {.shuffle = false});
    trainer.step(batch.inputs, batch.targets);
    trainer.set_executor(next);
    EXPECT_EQ(trainer.executor(), next);
    expected.epoch(problem.inputs, problem.targets, 16);
    expected.step(extra.inputs, extra.targets);
    expected.model().rounding = problem.reference_model(trainer).rounding;
  }
  EXPECT_EQ(trainer.steps(), 16);
  EXPECT_TRUE(near(problem.change(model), problem.change(expected.model().parameters),
                   problem.run_tolerance(precision())));
}

TEST_P(ExecutorTest, ShuffledTrainingTracksTheCpu) {
  const Problem problem = make_problem(chain({16, 40, 24, 5}, Kind::Tanh), MSE(), 83);
  const auto change = [&](const TrainerOptions& settings) {
    const Sequential model = problem.model(settings.device);
    Trainer(model, MSE(), SGD{.lr = 0.03}, settings).fit(problem.dataset(settings.device), {.epochs = 3});
    return problem.change(model);
  };
  EXPECT_TRUE(near(change(options(16, Constant(), 7)),
                   change({.batch = 16, .seed = 7, .device = Device::cpu()}),
                   problem.run_tolerance(precision())));
}

HL_SUITE(GraphTest, graph_trainers());

TEST_P(GraphTest, GivesTheBitsOfEager) {
  for (const Shape& widths : {Shape{31, 67, 43, 7}, Shape{64, 128, 256, 16}}) {
    const Problem problem = make_problem(chain(widths, Kind::ReLU), CrossEntropy(), 1237);
    const Dataset data = problem.dataset(device());
    const auto trained = [&](Executor executor) {
      TrainerOptions settings = options(32, Cosine{.steps = 100});
      settings.executor = executor;
      const Sequential model = problem.model(device());
      Trainer trainer(model, problem.loss, Adam(), settings);
      const double loss = trainer.fit(data, {.epochs = 2}).epochs.back().loss;
      trainer.step(data.inputs.slice(0, 1, 33), data.targets.slice(0, 1, 33));
      Arrays result = parameters_of(model);
      result.push_back({{2}, {loss, trainer.last_loss()}});
      return result;
    };
    EXPECT_TRUE(equal(trained(Executor::Graph), trained(Executor::Eager)));
  }
}

}  // namespace
}  // namespace hl::test
