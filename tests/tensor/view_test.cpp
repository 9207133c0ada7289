// Reshape, slice, transpose and wrap.
#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(ViewTest, every_device());

TEST_P(ViewTest, ReshapeOfAPackedTensorIsAView) {
  const Tensor x = put(counting({4, 6}));
  const Tensor view = x.reshape({2, -1, 3});
  EXPECT_EQ(view.raw_data(), x.raw_data());
  EXPECT_TRUE(equal(view, counting({2, 4, 3})));
  EXPECT_EQ(x.slice(0, 1, 3).reshape({-1}).raw_data(), x.data<float>() + 6);
}

TEST_P(ViewTest, ReshapeOfAStridedTensorIsACopy) {
  const Tensor x = put(counting({2, 3}));
  const Tensor copy = x.transpose().reshape({6});
  x.fill(0);
  EXPECT_TRUE(equal(copy, {{6}, {0, 3, 1, 4, 2, 5}}));
}

TEST_P(ViewTest, ReshapeServesScalarsAndNothing) {
  EXPECT_TRUE(equal(put(filled({1, 1}, 3)).reshape({}), filled({}, 3)));
  EXPECT_TRUE(equal(put(filled({}, 3)).reshape({-1}), filled({1}, 3)));
  EXPECT_EQ(put(filled({0, 6}, 0)).reshape({-1, 2, 3}).shape(), (Shape{0, 2, 3}));
}

TEST_P(ViewTest, SliceTakesEveryRangeOfEveryAxis) {
  const Array values = counting({3, 4, 5});
  for (const DType dtype : kDTypes) {
    const Tensor x = put(values, dtype);
    for (int axis = 0; axis < 3; ++axis) {
      for (std::int64_t end = 0; end <= x.size(axis); ++end) {
        for (std::int64_t begin = 0; begin <= end; ++begin) {
          EXPECT_TRUE(equal(x.slice(axis - 3, begin, end), sliced(values, axis, begin, end)))
              << to_string(dtype) << " axis " << axis << " [" << begin << ", " << end << ")";
        }
      }
    }
  }
}

TEST_P(ViewTest, TransposeExchangesAnyTwoAxes) {
  const Array values = counting({2, 3, 4, 5});
  const Tensor x = put(values);
  for (int first = 0; first < 4; ++first) {
    for (int second = 0; second < 4; ++second) {
      EXPECT_TRUE(equal(x.transpose(first, second), transposed(values, first, second)));
    }
  }
  EXPECT_EQ(x.transpose().strides(), (Shape{60, 20, 1, 5}));
  EXPECT_EQ(x.transpose().raw_data(), x.raw_data());
}

TEST_P(ViewTest, TenAxesThatCannotMergeAreServed) {
  Array values = counting({2, 3, 2, 2, 3, 2, 2, 2, 3, 2});
  Tensor x = put(values);
  for (int axis = 0; axis < 5; ++axis) {
    values = transposed(values, axis, 9 - axis);
    x = x.transpose(axis, 9 - axis);
  }
  EXPECT_TRUE(equal(x.clone(), values));
  EXPECT_TRUE(equal(x + x.clone(), scaled(values, 2)));
  EXPECT_TRUE(equal(sum(x, 4), reduced(Reduction::Sum, values, 4)));
}

TEST_P(ViewTest, KnowsWhetherItIsContiguous) {
  const Tensor x = put(counting({4, 6}));
  EXPECT_TRUE(x.slice(0, 1, 3).is_contiguous());
  EXPECT_TRUE(x.slice(0, 1, 2).slice(1, 2, 5).is_contiguous());
  EXPECT_TRUE(x.transpose().transpose().is_contiguous());
  EXPECT_FALSE(x.slice(1, 1, 3).is_contiguous());
  EXPECT_FALSE(x.slice(1, 1, 2).is_contiguous());
  EXPECT_FALSE(x.transpose().is_contiguous());
}

TEST_P(ViewTest, KeepsTheMemoryAlive) {
  const Tensor view = put(counting({40, 30})).transpose().slice(0, 3, 9);
  const Tensor other = Tensor::full({40, 30}, -1, DType::F32, device());
  EXPECT_TRUE(equal(view, sliced(transposed(counting({40, 30})), 0, 3, 9)));
}

TEST_P(ViewTest, WrapSharesTheCallersMemoryAndDoesNotFreeIt) {
  const Tensor memory = put(counting({12}), DType::I32);
  {
    const Tensor wrapper = Tensor::wrap(memory.data<std::int32_t>() + 1, {2, 5}, DType::I32, device());
    EXPECT_TRUE(is_packed(wrapper, DType::I32, device()));
    EXPECT_TRUE(equal(wrapper, {{2, 5}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}}));
    wrapper.fill(-1);
  }
  EXPECT_TRUE(equal(memory, {{12}, {0, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, 11}}));
}

TEST_P(ViewTest, WrapFollowsStrides) {
  const Tensor memory = put(counting({12}));
  const auto with = [&](const Shape& strides) {
    return Tensor::wrap(memory.raw_data(), {2, 3}, DType::F32, device(), strides);
  };
  EXPECT_TRUE(equal(with({1, 4}), {{2, 3}, {0, 4, 8, 1, 5, 9}}));
  EXPECT_TRUE(equal(with({0, 2}) + 1, {{2, 3}, {1, 3, 5, 1, 3, 5}}));
  EXPECT_TRUE(equal(sum(with({1, 1}), 1), {{2}, {3, 6}}));
  EXPECT_TRUE(equal(matmul(with({0, 1}), with({6, 2}).transpose()), {{2, 2}, {10, 28, 10, 28}}));
  EXPECT_TRUE(equal(matmul(with({1, 1}), with({1, 0}).transpose()), {{2, 2}, {0, 3, 0, 6}}));
}

}  // namespace
}  // namespace hl::test
