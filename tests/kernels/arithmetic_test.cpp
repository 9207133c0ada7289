// Elementwise arithmetic and broadcasting.
#include <functional>
#include <utility>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// Sums, differences and products are correctly rounded, so they are compared exactly. A quotient may come
/// from a reciprocal.
template <class A, class B>
void expect_arithmetic(const A& a, const B& b, const Array& left, const Array& right, DType dtype) {
  EXPECT_TRUE(is_packed(a + b, dtype, TargetTest::device()));
  EXPECT_TRUE(equal(a + b, wrapped(combined(left, right, std::plus<>()), dtype)));
  EXPECT_TRUE(equal(a - b, wrapped(combined(left, right, std::minus<>()), dtype)));
  EXPECT_TRUE(equal(a * b, wrapped(combined(left, right, std::multiplies<>()), dtype)));
  if (dtype == DType::F32 || dtype == DType::BF16) {
    EXPECT_TRUE(each_near(download(a / b), combined(left, right, std::divides<>()), tolerance(dtype)));
  }
}

HL_SUITE(ArithmeticTest, every_device());

TEST_P(ArithmeticTest, ServesEveryLengthAndAlignment) {
  for (const DType dtype : kDTypes) {
    for (const std::int64_t length : kLengths) {
      const Array a = random_.elements({length}, dtype);
      const Array b = random_.elements({length}, dtype);
      for (const Layout layout : {Layout::Packed, Layout::Unaligned}) {
        SCOPED_TRACE(describe(dtype, a.shape, layout));
        expect_arithmetic(put(a, dtype), put(b, dtype, layout), a, b, dtype);
        EXPECT_TRUE(equal(-put(a, dtype, layout), wrapped(scaled(a, -1), dtype)));
      }
    }
  }
}

TEST_P(ArithmeticTest, ServesAMillionElements) {
  for (const DType dtype : kDTypes) {
    const Array a = random_.elements({kMillion}, dtype);
    const Array b = random_.elements({kMillion}, dtype);
    EXPECT_TRUE(equal(put(a, dtype) - put(b, dtype), wrapped(difference(a, b), dtype))) << to_string(dtype);
  }
}

TEST_P(ArithmeticTest, ServesEveryPairOfLayouts) {
  for (const DType dtype : kDTypes) {
    const Array a = random_.elements({13, 24}, dtype);
    const Array b = random_.elements({13, 24}, dtype);
    for (const Layout left : kLayouts) {
      for (const Layout right : kLayouts) {
        SCOPED_TRACE(describe(dtype, a.shape, left) + " with " + describe(dtype, b.shape, right));
        expect_arithmetic(put(a, dtype, left), put(b, dtype, right), a, b, dtype);
      }
    }
  }
}

TEST_P(ArithmeticTest, BroadcastsAsNumPyDoes) {
  const std::vector<std::pair<Shape, Shape>> pairs{{{}, {}},
                                                   {{}, {5, 3}},
                                                   {{1}, {17}},
                                                   {{5, 3}, {3}},
                                                   {{5, 16}, {16}},
                                                   {{5, 3}, {5, 1}},
                                                   {{5, 1}, {1, 8}},
                                                   {{4, 1, 3}, {7, 1}},
                                                   {{0, 3}, {3}},
                                                   {{1, 1, 1}, {2}},
                                                   {{2, 0}, {2, 1}},
                                                   {{67, 264}, {264}},
                                                   {{2, 1, 3, 1, 2}, {4, 1, 5, 1}}};
  for (const DType dtype : kDTypes) {
    for (const auto& [left, right] : pairs) {
      SCOPED_TRACE(describe(dtype, left) + " with " + to_string(right));
      const Array a = random_.elements(left, dtype);
      const Array b = random_.elements(right, dtype);
      expect_arithmetic(put(a, dtype), put(b, dtype), a, b, dtype);
      expect_arithmetic(put(b, dtype), put(a, dtype), b, a, dtype);
    }
  }
}

TEST_P(ArithmeticTest, BroadcastsOverAMillionElements) {
  const Array column = random_.elements({1031, 1}, DType::F32);
  const Array row = random_.elements({1032}, DType::F32);
  const Tensor table = put(column) - put(row);
  const Array expected = wrapped(difference(column, row), DType::F32);
  EXPECT_TRUE(equal(table, expected));
  EXPECT_TRUE(equal(table - put(row), wrapped(difference(expected, row), DType::F32)));
}

TEST_P(ArithmeticTest, TakesAScalarOnEitherSide) {
  for (const DType dtype : kDTypes) {
    for (const Layout layout : kLayouts) {
      const Array values = random_.elements({7, 19}, dtype);
      SCOPED_TRACE(describe(dtype, values.shape, layout));
      const double scalar = dtype == DType::F32 || dtype == DType::BF16 ? -2.5 : 201;
      const Tensor x = put(values, dtype, layout);
      expect_arithmetic(x, scalar, values, filled({}, scalar), dtype);
      expect_arithmetic(scalar, x, filled({}, scalar), values, dtype);
    }
  }
}

TEST_P(ArithmeticTest, IntegersWrapAroundAndNeverPassThroughFloats) {
  const Tensor x = put({{3}, {0x1p31 - 1, -0x1p31, 0}}, DType::I32);
  EXPECT_TRUE(equal(x + 1, {{3}, {-0x1p31, 1 - 0x1p31, 1}}));
  EXPECT_TRUE(equal(-x, {{3}, {1 - 0x1p31, -0x1p31, 0}}));
  EXPECT_TRUE(equal(x * x, {{3}, {1, 0, 0}}));
  EXPECT_EQ((x.slice(0, 2, 3) + 16'777'217).item(), 16'777'217);
}

TEST_P(ArithmeticTest, FollowsIeeeAtTheExtremes) {
  for (const DType dtype : kFloatTypes) {
    const Tensor x = put({{4}, {1, -1, 0, kInfinity}}, dtype);
    EXPECT_TRUE(equal(x / 0, {{4}, {kInfinity, -kInfinity, kNaN, kInfinity}}));
    EXPECT_TRUE(equal(x * 0, {{4}, {0, 0, 0, kNaN}}));
    EXPECT_TRUE(equal(x - x, {{4}, {0, 0, 0, kNaN}}));
  }
}

TEST_P(ArithmeticTest, NeverReturnsAnOperand) {
  const Tensor x = put(counting({5}));
  (x + 0).fill(9);
  (x * 1).fill(9);
  EXPECT_TRUE(equal(x, counting({5})));
}

}  // namespace
}  // namespace hl::test
