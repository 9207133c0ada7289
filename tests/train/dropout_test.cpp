// The masks that training draws.
#include <cmath>
#include <functional>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// Two Dropouts between identity matrices. With inputs of 1 and the identity as the outputs' gradient, a step
/// subtracts the product of the masks from the last weights, exactly in every precision.
struct MaskReader {
  static constexpr std::int64_t kSize = 96;

  explicit MaskReader(const TrainerOptions& options)
      : trainer(model, GivenGradient(), SGD{.lr = 1}, options) {
    reset();
  }

  /// 1 where both masks of the next step keep an element.
  Array step() {
    trainer.step(ones, unit);
    const Array change = difference(identity(kSize), parameters_of(model)[1]);
    reset();
    return scaled(change, 0.25);
  }

  void reset() const {
    for (const Parameter& parameter : model.parameters()) parameter.value.copy_from(unit);
  }

  Sequential model{Dropout(0.5), Linear(kSize, kSize, {.bias = false}), Dropout(0.5),
                   Linear(kSize, kSize, {.bias = false})};
  Trainer trainer;
  Tensor ones = Tensor::full({kSize, kSize}, 1, DType::F32, trainer.device());
  Tensor unit = upload(identity(kSize), DType::F32, trainer.device());
};

/// The mean of these zeros and ones is within five deviations of that of independent draws.
testing::AssertionResult has_share(const Array& marks, double share) {
  const double deviation = std::sqrt(share * (1 - share) / static_cast<double>(marks.numel()));
  return each_near(reduced(Reduction::Mean, marks), filled({}, share), 0, 5 * deviation);
}

Array both_marks(const Array& a, const Array& b) { return combined(a, b, std::multiplies<>()); }

HL_SUITE(DropoutTest, every_trainer());

TEST_P(DropoutTest, DrawsTheMasksOfTheCpuWhichForwardForetells) {
  MaskReader own(options(MaskReader::kSize, Constant(), 11));
  MaskReader cpu({.batch = MaskReader::kSize, .seed = 11, .device = Device::cpu()});
  for (int step = 0; step < 4; ++step) {
    const Array foretold = scaled(download(own.trainer.forward(own.ones)), 0.25);
    const Array mask = own.step();
    EXPECT_TRUE(equal(mask, cpu.step())) << "step " << step;
    EXPECT_TRUE(equal(mask, foretold)) << "step " << step;
  }
}

TEST_P(DropoutTest, MasksAreIndependentAcrossLayersStepsSeedsRowsAndColumns) {
  MaskReader reader(options(MaskReader::kSize));
  const Array first = reader.step();
  // Were the two layers' masks the same, half would be kept.
  EXPECT_TRUE(has_share(first, 0.25));
  EXPECT_TRUE(has_share(both_marks(first, reader.step()), 0.0625));
  EXPECT_TRUE(
      has_share(both_marks(first, MaskReader(options(MaskReader::kSize, Constant(), 1)).step()), 0.0625));
  for (const int axis : {0, 1}) {
    EXPECT_TRUE(has_share(both_marks(sliced(first, axis, 0, 95), sliced(first, axis, 1, 96)), 0.0625));
  }
}

TEST_P(DropoutTest, EvaluationIgnoresIt) {
  MaskReader reader(options(MaskReader::kSize));
  (void)reader.step();
  const Array ones = download(reader.ones);
  EXPECT_TRUE(equal(reader.trainer.predict(reader.ones), ones));
  EXPECT_EQ(reader.trainer.evaluate({reader.ones, reader.ones}).loss, 1);
  EXPECT_TRUE(equal(reader.trainer.input_gradient(reader.ones, reader.ones), ones));
}

HL_SUITE(NoiseTest, every_device());

TEST_P(NoiseTest, IsUniformAndTheSameOnEveryDevice) {
  const Tensor own = zeros({263, 131});
  const Tensor cpu = Tensor::empty({263, 131}, DType::F32, Device::cpu());
  const std::int64_t step = 0;
  Noise{5}.uniform(own);
  Noise{5, &step}.uniform(cpu);
  EXPECT_TRUE(equal(own, download(cpu)));
  for (const double bound : {0.0, 0.01, 0.3, 0.9, 1.0}) {
    EXPECT_TRUE(has_share(mapped(download(own), [=](double draw) { return draw < bound ? 1 : 0; }), bound));
  }
}

}  // namespace
}  // namespace hl::test
