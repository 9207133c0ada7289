// The MNIST recipe on the full data set, which MNIST_DIR must name. --gtest_filter=-Mnist* leaves it out.
#include <cstdlib>

#include "hotloop/mnist.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(MnistAccuracyTest, every_executor());

TEST_P(MnistAccuracyTest, ReachesNinetyEightPercentForFiveSeeds) {
  const char* directory = std::getenv("MNIST_DIR");
  if (directory == nullptr || *directory == '\0') GTEST_SKIP() << "Set MNIST_DIR to the full MNIST data set.";
  const Mnist digits = load_mnist();
  ASSERT_EQ(digits.train.rows(), 60'000);
  ASSERT_EQ(digits.test.rows(), 10'000);

  const Dataset train = digits.train.to(device());
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    const Sequential model{Linear(784, 256), ReLU(), Linear(256, 256), ReLU(), Linear(256, 10)};
    Trainer trainer(model, CrossEntropy(), Adam{.lr = 5e-3}, options(256, Cosine(), seed));
    trainer.fit(train, {.epochs = 5});
    EXPECT_GE(trainer.evaluate(digits.test).accuracy, 0.98) << "seed " << seed;
  }
}

}  // namespace
}  // namespace hl::test
