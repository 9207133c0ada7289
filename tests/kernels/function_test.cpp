// Activations and softmax on tensors.
#include "support/test.hpp"

namespace hl::test {
namespace {

Tensor apply(Kind activation, const Tensor& x) {
  if (activation == Kind::ReLU) return relu(x);
  return activation == Kind::Sigmoid ? sigmoid(x) : tanh(x);
}

void expect_activations(const Array& values, DType dtype, Layout layout) {
  SCOPED_TRACE(describe(dtype, values.shape, layout));
  const Tensor x = TargetTest::put(values, dtype, layout);
  for (const Kind activation : kActivations) {
    const Tensor y = apply(activation, x);
    EXPECT_TRUE(is_packed(y, dtype, x.device()));
    // Formulas that go through exp are accurate in fp32 units of 1, not of a small result.
    EXPECT_TRUE(each_near(download(y), reference::activate(activation, values), tolerance(dtype), 0x1p-22))
        << make_layer({activation})->name();
  }
}

void expect_softmax(const Array& values, DType dtype, Layout layout = Layout::Packed) {
  SCOPED_TRACE(describe(dtype, values.shape, layout));
  const Tensor y = softmax(TargetTest::put(values, dtype, layout));
  EXPECT_TRUE(is_packed(y, dtype, TargetTest::device()));
  const double exp_and_sum = tolerance(dtype) + tolerance(Precision::FP32);
  EXPECT_TRUE(each_near(download(y), reference::softmax(values), exp_and_sum, 1e-30));
}

HL_SUITE(FunctionTest, every_device());

TEST_P(FunctionTest, ActivationsServeEveryLengthAndLayout) {
  for (const DType dtype : kFloatTypes) {
    for (const std::int64_t length : kLengths) {
      for (const Layout layout : kLayouts) {
        expect_activations(random_.reals({3, length}, -9, 9, dtype), dtype, layout);
      }
    }
    expect_activations(filled({}, 0.5), dtype, Layout::Packed);
  }
}

TEST_P(FunctionTest, ActivationsServeAMillionElements) {
  for (const DType dtype : kFloatTypes) {
    expect_activations(random_.elements({kMillion}, dtype), dtype, Layout::Packed);
  }
}

TEST_P(FunctionTest, ActivationsSaturateAndKeepNaN) {
  const Array extremes{{9}, {-kInfinity, -0x1p100, -100, -0x1p-20, 0, 0x1p-20, 100, 0x1p100, kInfinity}};
  for (const DType dtype : kFloatTypes) {
    expect_activations(extremes, dtype, Layout::Packed);
    for (const Kind activation : kActivations) {
      EXPECT_TRUE(equal(apply(activation, put(filled({37}, kNaN), dtype)), filled({37}, kNaN)))
          << make_layer({activation})->name();
    }
  }
}

TEST_P(FunctionTest, SoftmaxServesEveryWidth) {
  for (const DType dtype : kFloatTypes) {
    for (const std::int64_t width : kLengths) {
      for (const std::int64_t rows : {0, 1, 11})
        expect_softmax(random_.elements({rows, width}, dtype), dtype);
    }
    for (const Shape& shape :
         {Shape{5}, Shape{2, 3, 10}, Shape{3, 50'021}, Shape{100'003, 2}, Shape{1031, 264}}) {
      expect_softmax(random_.elements(shape, dtype), dtype);
    }
  }
}

TEST_P(FunctionTest, SoftmaxServesEveryLayout) {
  for (const DType dtype : kFloatTypes) {
    for (const Layout layout : kLayouts) {
      expect_softmax(random_.elements({5, 3, 7}, dtype), dtype, layout);
      expect_softmax(random_.elements({9, 1024}, dtype), dtype, layout);
    }
  }
}

TEST_P(FunctionTest, SoftmaxSurvivesLargeAndMaskedLogits) {
  for (const DType dtype : kFloatTypes) {
    expect_softmax({{3, 2}, {0x1p27, 0x1p27, -0x1p100, -0x1p100, -1024, 1024}}, dtype);
    for (const std::int64_t width : {3, 100, 5000}) {
      Array masked = filled({2, width}, -kInfinity);
      masked.at(0, width - 1) = 1;
      masked.at(1, 0) = masked.at(1, width / 2) = -3;
      expect_softmax(masked, dtype);
    }
  }
}

TEST_P(FunctionTest, SoftmaxKeepsANaNToItsRow) {
  const Tensor y = softmax(put({{3, 2}, {0, 0, kNaN, 1, 2, 2}}));
  EXPECT_TRUE(equal(y, {{3, 2}, {0.5, 0.5, kNaN, kNaN, 0.5, 0.5}}));
}

}  // namespace
}  // namespace hl::test
