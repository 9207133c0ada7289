// Random tensors. Statistics may stray five standard errors.
#include <algorithm>
#include <cmath>
#include <functional>

#include "support/test.hpp"

namespace hl::test {
namespace {

constexpr std::int64_t kSamples = 200'003;

double five_errors(double variance) { return 5 * std::sqrt(variance / kSamples); }

double mean_of(const Array& x, const std::function<double(double)>& function) {
  return reduced(Reduction::Mean, mapped(x, function)).values[0];
}

double mean_product(const Array& a, const Array& b) {
  return reduced(Reduction::Mean, combined(a, b, std::multiplies<>())).values[0];
}

HL_SUITE(RandomTest, every_device());

TEST_P(RandomTest, UniformFillsItsRangeEvenly) {
  const Tensor tensor = Tensor::uniform({kSamples}, -3, 5, 1, device());
  EXPECT_TRUE(is_packed(tensor, DType::F32, device()));
  const Array x = download(tensor);
  EXPECT_EQ(mean_of(x, [](double v) { return v >= -3 && v < 5; }), 1);
  EXPECT_NEAR(mean_of(x, std::identity()), 1, five_errors(64.0 / 12));
  for (int bin = -3; bin < 5; ++bin) {
    EXPECT_NEAR(mean_of(x, [=](double v) { return std::floor(v) == bin; }), 0.125, five_errors(7.0 / 64));
  }
}

TEST_P(RandomTest, UniformNeverRoundsUpToItsBound) {
  const float high = std::nextafter(1.0F, 2.0F);
  EXPECT_TRUE(equal(Tensor::uniform({1031}, 1, high, 1, device()), filled({1031}, 1)));
}

TEST_P(RandomTest, NormalHasTheMomentsAndTails) {
  const Array x = download(Tensor::normal({kSamples}, 1, device()));
  EXPECT_NEAR(mean_of(x, std::identity()), 0, five_errors(1));
  EXPECT_NEAR(mean_of(x, [](double v) { return v * v; }), 1, five_errors(2));
  EXPECT_NEAR(mean_of(x, [](double v) { return v * v * v; }), 0, five_errors(15));
  EXPECT_NEAR(mean_of(x, [](double v) { return v * v * v * v; }), 3, five_errors(96));
  EXPECT_NEAR(mean_of(x, [](double v) { return std::abs(v) > 3; }), 0.0027, five_errors(0.0027));
}

TEST_P(RandomTest, NeighboursAndSeedsAreUncorrelated) {
  const auto draws = [](std::uint64_t seed) {
    return Arrays{download(Tensor::normal({kSamples + 4}, seed, device())),
                  download(Tensor::uniform({kSamples + 4}, -1.732F, 1.732F, seed, device()))};
  };
  const Arrays first = draws(0);
  for (const std::uint64_t seed : {0ULL, 1ULL, 1ULL << 32U}) {
    const Arrays second = draws(seed);
    for (std::size_t kind = 0; kind < first.size(); ++kind) {
      for (const int lag : {0, 1, 2, 4}) {
        if (seed == 0 && lag == 0) continue;
        const Array later = sliced(first[kind], 0, lag, lag + kSamples);
        EXPECT_NEAR(mean_product(later, sliced(second[kind], 0, 0, kSamples)), 0, five_errors(1))
            << "seed " << seed << ", lag " << lag;
      }
    }
  }
}

TEST_P(RandomTest, ASeedGivesTheSameValuesOnEveryDevice) {
  Shape lengths(kLengths.begin(), kLengths.end());
  lengths.push_back(kMillion);
  for (const std::int64_t length : lengths) {
    EXPECT_TRUE(equal(Tensor::uniform({length}, -0.3F, 1.7F, 7, device()),
                      download(Tensor::uniform({length}, -0.3F, 1.7F, 7, Device::cpu()))));
    EXPECT_TRUE(each_near(download(Tensor::normal({length}, 7, device())),
                          download(Tensor::normal({length}, 7, Device::cpu())), 0x1p-16, 0x1p-16));
  }
}

}  // namespace
}  // namespace hl::test
