// Which rows each step of `fit` takes.
#include <algorithm>
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// Finds the step at which each row is trained. Row i is one-hot and has target i + 1, and the first weights
/// are 0. The output is then 0, and the row's step writes rate * 2 * (i + 1) / rows_in_step into column i
/// alone. Every step has another rate, and a row that is missed, repeated or mispaired matches none.
class Spy {
 public:
  static constexpr std::int64_t kBatch = 8;

  Spy(std::int64_t rows, std::uint64_t seed)
      : rows_(rows),
        model_(make_model(chain({rows, 1, 1}, Kind::Tanh, false))),
        trainer_(model_, MSE(), SGD{.lr = 1}, TargetTest::options(kBatch, Cosine{.floor = kFloor}, seed)) {}

  /// Trains an epoch and gives each row's step, or -1.
  Shape epoch(bool shuffle = true) {
    model_.parameters()[0].value.fill(0);
    model_.parameters()[1].value.fill(1);
    const Dataset data{TargetTest::put(identity(rows_)), TargetTest::put(counting({rows_})) + 1};
    const std::int64_t steps = trainer_.fit(data, {.shuffle = shuffle}).steps;
    const Array weights = parameters_of(model_)[0];

    Shape found(rows_, -1);
    for (std::int64_t step = 0; step < steps; ++step) {
      const double rate = reference::rate_factor(Cosine{steps, kFloor}, step);
      const auto batch = static_cast<double>(std::min(kBatch, rows_ - step * kBatch));
      for (std::int64_t row = 0; row < rows_; ++row) {
        const double expected = rate * 2 * static_cast<double>(row + 1) / batch;
        if (std::abs(weights.values[row] / expected - 1) < 1e-4) found[row] = step;
      }
    }
    return found;
  }

 private:
  static constexpr double kFloor = 0.3;
  std::int64_t rows_;
  Sequential model_;
  Trainer trainer_;
};

Shape steps_in_order(std::int64_t rows) {
  Shape steps;
  for (std::int64_t row = 0; row < rows; ++row) steps.push_back(row / Spy::kBatch);
  return steps;
}

HL_SUITE(ShuffleTest, every_trainer());

// The last batches have 1, 2, 4 or 8 rows, so that bf16 holds each gradient exactly.
TEST_P(ShuffleTest, VisitsEveryRowExactlyOnce) {
  for (const std::int64_t rows : {1, 2, 12, 64, 97}) {
    Spy spy(rows, 1);
    for (int epoch = 0; epoch < 2; ++epoch) {
      Shape steps = spy.epoch();
      std::ranges::sort(steps);
      EXPECT_EQ(steps, steps_in_order(rows));
    }
  }
}

TEST_P(ShuffleTest, KeepsTheOrderWhenTurnedOff) { EXPECT_EQ(Spy(97, 1).epoch(false), steps_in_order(97)); }

TEST_P(ShuffleTest, DiffersByEpochAndSeed) {
  std::vector<Shape> orders{steps_in_order(97)};
  for (const std::uint64_t seed : {0, 1}) {
    Spy spy(97, seed);
    for (int epoch = 0; epoch < 3; ++epoch) {
      const Shape order = spy.epoch();
      for (const Shape& earlier : orders) {
        // By chance, 8 rows keep their step, give or take 3.
        int kept = 0;
        for (std::size_t row = 0; row < order.size(); ++row) kept += order[row] == earlier[row] ? 1 : 0;
        EXPECT_LT(kept, 25);
      }
      orders.push_back(order);
    }
  }
}

TEST_P(ShuffleTest, DependsOnTheSeedAndTheEpochAlone) {
  Spy first(97, 5);
  Spy second(97, 5);
  first.epoch(true);
  second.epoch(false);
  EXPECT_EQ(first.epoch(), second.epoch());
}

// A model of zeros without biases never learns, so an epoch's loss is the mean square of the targets it saw.
// One target in each thousand is 1, so missing or repeating any of those shows.
TEST_P(ShuffleTest, VisitsEveryRowOfALongEpoch) {
  constexpr std::int64_t kRows = 70'001;
  const Array targets = mapped(counting({kRows, 1}), [](double row) { return std::fmod(row, 1000) == 0; });
  const Problem problem = zero_problem(chain({1, 8, 1}, Kind::Tanh, false), MSE(), targets, targets);
  Trainer trainer(problem.model(device()), MSE(), SGD(), options(4096));
  const FitResult result = trainer.fit(problem.dataset(device()), {.epochs = 2});
  ASSERT_EQ(result.epochs.size(), 2U);
  for (const Epoch& epoch : result.epochs) EXPECT_NEAR(epoch.loss * kRows, 71, 1e-3);
}

}  // namespace
}  // namespace hl::test
