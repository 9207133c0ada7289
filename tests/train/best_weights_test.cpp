// Early stopping when things go wrong.
#include <atomic>

#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(BestWeightsTest, every_device());

Dataset line_of_slope(double slope) {
  const Tensor x = Tensor::normal({64, 1}, 1, Device::cpu());
  return {x, x * slope};
}

TEST_P(BestWeightsTest, ThoseOfAStoppedFitAreJudgedOnTheNewValidationSet) {
  Trainer trainer({Linear(1, 1)}, MSE(), SGD{.lr = 0.1}, options(64));
  std::atomic<bool> stop = false;
  const Dataset first = line_of_slope(2);
  trainer.fit(first, {.epochs = 20,
                      .on_epoch = [&](const Epoch& epoch) { stop = epoch.number == 10; },
                      .stop = &stop,
                      .validation = first,
                      .patience = 3});
  const Dataset second = line_of_slope(-2);
  EXPECT_EQ(trainer.fit(second, {.epochs = 10, .validation = second, .patience = 3}).steps, 10);
  EXPECT_LT(trainer.evaluate(second).loss, 1.0);
}

TEST_P(BestWeightsTest, AreRestoredWhenTrainingDiverges) {
  const Sequential model{Linear(1, 1)};
  Trainer trainer(model, MSE(), SGD{.lr = 0.1}, options(64));
  const Dataset data = line_of_slope(2);
  Arrays best;
  const auto ruin = [&](const Epoch& epoch) {
    best = parameters_of(model);
    if (epoch.number == 3) model.parameters()[0].value.fill(kNaN);
  };
  EXPECT_ERROR(NonFiniteLoss,
               trainer.fit(data, {.epochs = 9, .on_epoch = ruin, .validation = data, .patience = 5}),
               "step 4");
  EXPECT_TRUE(equal(parameters_of(model), best));
}

TEST_P(BestWeightsTest, ANaNInTheValidationSetIsReported) {
  Trainer trainer({Linear(1, 1)}, MSE(), SGD(), options(64));
  EXPECT_ERROR(DataError, trainer.fit(line_of_slope(2), {.validation = line_of_slope(kNaN), .patience = 2}),
               "validation set");
}

}  // namespace
}  // namespace hl::test
