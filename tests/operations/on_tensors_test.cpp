// What the operations do with the types, layouts and edge values of tensors.
#include "support/exact.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(OnTensors, every_device());

TEST_P(OnTensors, KeepTheirTypeWhateverTheLayoutAndTheLength) {
  for (const DType dtype : kFloatTypes) {
    for (const Layout layout : kLayouts) {
      for (const Shape& shape : {Shape{1, 1}, Shape{5, 131}, Shape{3, 4104}}) {
        SCOPED_TRACE(describe(dtype, shape, layout));
        const Array a = random_.reals(shape, -2, 2, dtype);
        const Array b = random_.reals({shape[0], 1}, 0, 1, dtype);
        const Tensor result = clamp(put(a, dtype, layout), -0.5, put(b, dtype));
        EXPECT_TRUE(is_packed(result, dtype, device()));
        EXPECT_TRUE(equal(result, clamp(exact::Value(a), -0.5, exact::Value(b)).array));
        EXPECT_TRUE(
            each_near(download(exp(put(a, dtype, layout))), exp(exact::Value(a)).array, tolerance(dtype)));
        EXPECT_TRUE(is_packed(min(put(a, dtype, layout), 1), dtype, device()));
        EXPECT_TRUE(is_packed(sum(put(a, dtype, layout), 1, true), DType::F32, device()));
      }
    }
  }
  EXPECT_EQ(exp(zeros({0, 3})).shape(), (Shape{0, 3}));
  EXPECT_EQ(exp(zeros({})).item(), 1.0);
  EXPECT_TRUE(equal(sum(zeros({2, 0}), 1, true), filled({2, 1}, 0)));
}

TEST_P(OnTensors, PassNanOnAndSurviveInfinities) {
  const Tensor x = put({{3}, {kNaN, -1, 1}});
  EXPECT_TRUE(equal(maximum(x, 0), {{3}, {kNaN, 0, 1}}));
  EXPECT_TRUE(equal(minimum(0, x), {{3}, {kNaN, -1, 0}}));
  EXPECT_TRUE(equal(clamp(x, 0, 0.5), {{3}, {kNaN, 0, 0.5}}));
  EXPECT_TRUE(equal(where(x > 0, 7, x), {{3}, {kNaN, -1, 7}}));
  const Tensor large = put({{3, 2}, {1000, -kInfinity, -kInfinity, -kInfinity, kInfinity, 0}});
  EXPECT_TRUE(equal(logsumexp(large, 1), {{3}, {1000, -kInfinity, kInfinity}}));
  EXPECT_TRUE(equal(binary_cross_entropy(put({{2}, {-1000, 1000}}), 1), {{2}, {1000, 0}}));
  const Tensor images = put({{3, 1, 1, 3}, {1, kNaN, 2, kNaN, 5, 4, -kInfinity, -kInfinity, -3}});
  EXPECT_TRUE(equal(max_pool2d(images, 3, 1, 1),
                    {{3, 1, 1, 3}, {kNaN, kNaN, kNaN, kNaN, kNaN, 5, -kInfinity, -3, -3}}));
}

TEST_P(OnTensors, TakeIndicesOfAnyTypeAndGiveNanForABadOne) {
  const Tensor x = put(counting({2, 3}));
  for (const DType dtype : kDTypes) {
    EXPECT_TRUE(equal(gather(x, 1, put({{2, 2}, {2, 0, 1, 3}}, dtype)), {{2, 2}, {2, 0, 4, kNaN}}));
    EXPECT_TRUE(equal(one_hot(put({{2}, {1, 2}}, dtype), 2).to(DType::F32), {{2, 2}, {0, 1, kNaN, kNaN}}));
    EXPECT_TRUE(equal(where(put({{3}, {0, 2, 0}}, dtype), x, -1), {{2, 3}, {-1, 1, -1, -1, 4, -1}}));
  }
  EXPECT_TRUE(equal(gather(x, 1, put({{2, 1}, {-1, 0.5}})), filled({2, 1}, kNaN)));
  const Tensor whole = put({{1}, {0x1p30 + 1}}, DType::I32);
  EXPECT_TRUE(equal(concat({whole, whole}), filled({2}, 0x1p30 + 1)));
}

TEST_P(OnTensors, InPlaceOperatorsWriteThroughViewsAndMindOverlap) {
  const Tensor x = put(counting({2, 2}));
  x += x.transpose();
  x.slice(0, 1, 2) *= 2;
  x -= put({{2}, {1, 2}});
  x /= 2.0;
  EXPECT_TRUE(equal(x, {{2, 2}, {-0.5, 0.5, 2.5, 5}}));
  EXPECT_TRUE(equal(put({{1}, {255}}, DType::U8) += 2, {{1}, {1}}));
  EXPECT_ERROR(ShapeError, x.slice(0, 0, 1) += x, "add", "[2, 2]", "[1, 2]");
  EXPECT_ERROR(TypeError, x *= x.to(DType::BF16), "multiply", "fp32", "bf16");
  EXPECT_ERROR(TypeError, zeros({1}, DType::I32) /= 2, "divide", "int32");
}

TEST_P(OnTensors, NameTheOperationAndTheShapesInAnError) {
  const Tensor x = zeros({2, 3});
  EXPECT_ERROR(ShapeError, pow(x, zeros({4})), "pow", "[2, 3]", "[4]");
  EXPECT_ERROR(ShapeError, concat({x, zeros({3, 3})}), "concat", "[2, 3]", "[3, 3]");
  EXPECT_ERROR(ShapeError, logsumexp(x, 2), "logsumexp", "[2, 3]", "axis 2");
  EXPECT_ERROR(ShapeError, min(zeros({0})), "min", "nothing");
  EXPECT_ERROR(ShapeError, batched_matmul(zeros({2, 2, 3}), zeros({4, 3, 2})), "matmul", "[2, 2, 3]",
               "[4, 3, 2]");
  EXPECT_ERROR(ShapeError, conv2d(zeros({1, 1, 2, 2}), zeros({1, 1, 3, 3})), "conv2d", "3 by 3");
  EXPECT_ERROR(ValueError, max_pool2d(zeros({1, 1, 4, 4}), 2, 0, 2), "max_pool2d", "padding");
  EXPECT_ERROR(TypeError, exp(zeros({1}, DType::I32)), "exp", "int32");
  EXPECT_ERROR(TypeError, minimum(x, x.to(DType::BF16)), "minimum", "fp32", "bf16");
  EXPECT_ERROR(Error, exp(Tensor()), "exp");
  EXPECT_ERROR(ValueError, concat(std::vector<Tensor>()), "concat");
}

}  // namespace
}  // namespace hl::test
