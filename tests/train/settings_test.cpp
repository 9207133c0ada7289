// Settings that make no sense. Each error names the setting.
#include "support/test.hpp"

namespace hl::test {
namespace {

Trainer trainer_with(const Optimizer& optimizer, const Schedule& schedule = Constant(),
                     std::int64_t batch = 4) {
  return {make_model(chain({2, 8, 3}, Kind::ReLU)), MSE(), optimizer, TargetTest::options(batch, schedule)};
}

HL_SUITE(SettingsTest, every_device());

TEST_P(SettingsTest, OfOptimizers) {
  for (const double bad : {-0.1, kNaN, kInfinity}) {
    SCOPED_TRACE(bad);
    EXPECT_ERROR(ValueError, trainer_with(SGD{.lr = bad}), "lr");
    EXPECT_ERROR(ValueError, trainer_with(SGD{.momentum = bad}), "momentum");
    EXPECT_ERROR(ValueError, trainer_with(SGD{.weight_decay = bad}), "weight_decay");
    EXPECT_ERROR(ValueError, trainer_with(Adam{.lr = bad}), "lr");
    EXPECT_ERROR(ValueError, trainer_with(Adam{.beta1 = bad}), "beta1");
    EXPECT_ERROR(ValueError, trainer_with(Adam{.beta2 = bad}), "beta2");
    EXPECT_ERROR(ValueError, trainer_with(Adam{.eps = bad}), "eps");
    EXPECT_ERROR(ValueError, trainer_with(Adam{.weight_decay = bad}), "weight_decay");
  }
  EXPECT_ERROR(ValueError, trainer_with(Adam{.beta1 = 1}), "beta1");
  EXPECT_ERROR(ValueError, trainer_with(Adam{.beta2 = 1}), "beta2");
}

TEST_P(SettingsTest, OfSchedules) {
  EXPECT_ERROR(ValueError, trainer_with(SGD(), Cosine{.steps = -1}), "steps", "-1");
  for (const double bad : {-0.1, 1.5, kNaN})
    EXPECT_ERROR(ValueError, trainer_with(SGD(), Cosine{.floor = bad}), "floor");
}

TEST_P(SettingsTest, OfTheBatch) {
  EXPECT_ERROR(ValueError, trainer_with(SGD(), Constant(), 0), "batch", "0");
  EXPECT_ERROR(ValueError, trainer_with(SGD(), Constant(), -4), "batch", "-4");
}

TEST_P(SettingsTest, OfAFit) {
  Trainer trainer = trainer_with(SGD());
  const Dataset data{put(filled({4, 2}, 1)), put(filled({4, 3}, 1))};
  EXPECT_ERROR(ValueError, trainer.fit(data, {.epochs = -1}), "epochs", "-1");
  EXPECT_EQ(trainer.fit(data).steps, 1);
}

TEST_P(SettingsTest, AModelTooLargeForMemoryLeavesTheLibraryUsable) {
  const Sequential huge{Linear(1 << 24, 1 << 24)};
  EXPECT_ERROR(OutOfMemory, Trainer(huge, MSE(), Adam(), options(1)), "bytes");
  EXPECT_EQ(trainer_with(Adam()).fit({put(filled({4, 2}, 1)), put(filled({4, 3}, 1))}).steps, 1);
}

}  // namespace
}  // namespace hl::test
