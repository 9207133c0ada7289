// Sum, mean, max and argmax, over an axis or over all.
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// Small whole numbers, whose fp32 sum is exact in any order, with rare peaks that may tie.
Array summable(Random& random, const Shape& shape, DType dtype) {
  Array values = dtype == DType::U8 ? random.integers(shape, 0, 7) : random.integers(shape, -9, 2);
  for (std::int64_t i = 0; i < values.numel() / 500; ++i) {
    values.values[random.integer(0, values.numel() - 1)] = static_cast<double>(random.integer(8, 255));
  }
  return values;
}

/// `axis` is one int, or nothing for a reduction over all.
template <class... Axis>
void expect_reductions(const Tensor& x, const Array& values, Axis... axis) {
  SCOPED_TRACE((std::string("over") + ... + (" axis " + std::to_string(axis))));
  const bool whole = x.dtype() == DType::I32 || x.dtype() == DType::U8;
  const Tensor total = sum(x, axis...);
  const Tensor average = mean(x, axis...);
  const Tensor largest = max(x, axis...);
  const Tensor position = argmax(x, axis...);
  EXPECT_TRUE(is_packed(total, whole ? DType::I32 : DType::F32, x.device()));
  EXPECT_TRUE(is_packed(average, DType::F32, x.device()));
  EXPECT_TRUE(is_packed(largest, x.dtype(), x.device()));
  EXPECT_TRUE(is_packed(position, DType::I32, x.device()));
  EXPECT_TRUE(equal(total, reduced(Reduction::Sum, values, axis...)));
  EXPECT_TRUE(each_near(download(average), reduced(Reduction::Mean, values, axis...), 0x1p-22));
  EXPECT_TRUE(equal(largest, reduced(Reduction::Max, values, axis...)));
  EXPECT_TRUE(equal(position, reduced(Reduction::Argmax, values, axis...)));
}

void expect_every_axis(const Array& values, DType dtype, Layout layout = Layout::Packed) {
  SCOPED_TRACE(describe(dtype, values.shape, layout));
  const Tensor x = TargetTest::put(values, dtype, layout);
  expect_reductions(x, values);
  for (int axis = 0; axis < values.rank(); ++axis) expect_reductions(x, values, axis);
}

HL_SUITE(ReductionTest, every_device());

TEST_P(ReductionTest, ServesEveryLengthAsRowAndColumn) {
  for (const DType dtype : kDTypes) {
    for (const std::int64_t length : kLengths) {
      if (length == 0) continue;
      expect_every_axis(summable(random_, {5, length}, dtype), dtype);
      expect_every_axis(summable(random_, {length, 8}, dtype), dtype);
    }
  }
}

TEST_P(ReductionTest, ServesEveryRankAndLayout) {
  for (const DType dtype : kDTypes) {
    for (const Layout layout : kLayouts) {
      for (const Shape& shape :
           {Shape{}, Shape{4104}, Shape{24, 64}, Shape{5, 37, 3}, Shape{2, 3, 1, 4, 5}}) {
        expect_every_axis(summable(random_, shape, dtype), dtype, layout);
      }
    }
  }
}

TEST_P(ReductionTest, ServesLongAndShortAxesTogether) {
  for (const DType dtype : kDTypes) {
    for (const Shape& shape : {Shape{3, 70'001}, Shape{70'001, 3}, Shape{2, 20'011, 4}, Shape{520, 264}}) {
      expect_every_axis(summable(random_, shape, dtype), dtype);
    }
  }
}

TEST_P(ReductionTest, ServesAMillionElements) {
  for (const DType dtype : kDTypes) {
    const Array values = summable(random_, {kMillion}, dtype);
    expect_reductions(put(values, dtype), values);
  }
  expect_every_axis(summable(random_, {1032, 1031}, DType::F32), DType::F32);
}

TEST_P(ReductionTest, ANegativeAxisCountsFromTheEnd) {
  const Array values = random_.integers({3, 4, 5}, -99, 99);
  const Tensor x = put(values);
  EXPECT_TRUE(equal(sum(x, -1), reduced(Reduction::Sum, values, 2)));
  EXPECT_TRUE(equal(mean(x, -2), reduced(Reduction::Mean, values, 1)));
  EXPECT_TRUE(equal(max(x, -3), reduced(Reduction::Max, values, 0)));
  EXPECT_TRUE(equal(argmax(x, -1), reduced(Reduction::Argmax, values, 2)));
}

TEST_P(ReductionTest, TheFirstMaximumWinsAndNaNIsTheLargest) {
  for (const DType dtype : kFloatTypes) {
    for (const std::int64_t length : {2, 33, 1031, 100'003}) {
      for (const double peak : {-1.0, kNaN}) {
        // Row r has its peak from starts[r] on. Below a NaN, even infinity loses.
        const Shape starts{0, length / 2, length - 1};
        const Tensor x = Tensor::full({3, length}, std::isnan(peak) ? kInfinity : -2.0, dtype, device());
        for (int row = 0; row < 3; ++row) x.slice(0, row, row + 1).slice(1, starts[row], length).fill(peak);
        SCOPED_TRACE(describe(dtype, x.shape()) + " peak " + std::to_string(peak));
        const Array expected{{3}, {starts.begin(), starts.end()}};
        const Tensor columns = x.transpose().contiguous();
        EXPECT_TRUE(equal(argmax(x, 1), expected));
        EXPECT_TRUE(equal(argmax(columns, 0), expected));
        EXPECT_TRUE(equal(max(x, 1), filled({3}, peak)));
        EXPECT_TRUE(equal(max(columns, 0), filled({3}, peak)));
        EXPECT_EQ(argmax(x.slice(0, 1, 3)).item(), length / 2);
        EXPECT_TRUE(equal(max(x.slice(0, 2, 3)), filled({}, peak)));
      }
    }
  }
}

TEST_P(ReductionTest, FindsTheMaximumOfTheLowestValues) {
  for (const DType dtype : kDTypes) {
    const double lowest = converted(-kInfinity, dtype);
    const Tensor x = put(filled({3, 1031}, lowest), dtype);
    EXPECT_EQ(max(x).item(), lowest);
    EXPECT_EQ(argmax(x).item(), 0);
    EXPECT_TRUE(equal(argmax(x, 0), filled({1031}, 0)));
    EXPECT_TRUE(equal(argmax(x, 1), filled({3}, 0)));
  }
}

TEST_P(ReductionTest, SumsKeepNaN) {
  const Tensor x = put({{2, 2}, {1, kNaN, 2, 4}});
  EXPECT_TRUE(equal(sum(x), filled({}, kNaN)));
  EXPECT_TRUE(equal(sum(x, 0), {{2}, {3, kNaN}}));
  EXPECT_TRUE(equal(mean(x, 1), {{2}, {kNaN, 3}}));
}

TEST_P(ReductionTest, IntegerSumsWrapAroundButMeansDoNot) {
  const Tensor x = put({{3}, {0x1p31 - 2, 0x1p31 - 1, 6}}, DType::I32);
  EXPECT_EQ(sum(x).item(), 3);
  EXPECT_NEAR(mean(x).item(), 0x1p32 / 3, 0x1p32 / 3 * 0x1p-22);
  EXPECT_EQ(max(x).item(), 0x1p31 - 1);
  EXPECT_EQ(argmax(x).item(), 1);
}

TEST_P(ReductionTest, ServesNothing) {
  for (const DType dtype : kDTypes) {
    const Tensor x = Tensor::empty({0, 3}, dtype, device());
    EXPECT_EQ(sum(x).item(), 0);
    EXPECT_TRUE(equal(sum(x, 0), filled({3}, 0)));
    EXPECT_TRUE(equal(mean(x), filled({}, kNaN)));
    EXPECT_TRUE(equal(mean(x, 0), filled({3}, kNaN)));
    expect_reductions(x, filled({0, 3}, 0), 1);
    EXPECT_ERROR(ShapeError, max(x), "max", "[0, 3]");
    EXPECT_ERROR(ShapeError, max(x, 0), "max", "[0, 3]");
    EXPECT_ERROR(ShapeError, argmax(x), "argmax", "[0, 3]");
    EXPECT_ERROR(ShapeError, argmax(x, 0), "argmax", "[0, 3]");
  }
}

// One running fp32 sum of a million tenths is 1 % off.
TEST_P(ReductionTest, LongSumsStayAccurate) {
  const Tensor x = Tensor::full({kMillion, 2}, 0.1, DType::F32, device());
  EXPECT_NEAR(mean(x).item(), 0.1, 1e-5);
  EXPECT_TRUE(each_near(download(mean(x, 0)), filled({2}, 0.1), 1e-4));
  EXPECT_TRUE(each_near(download(mean(x.reshape({2, -1}), 1)), filled({2}, 0.1), 1e-4));
}

TEST_P(ReductionTest, SumsRepeatBitForBit) {
  const Tensor x = Tensor::normal({1031, 1033}, 1, device());
  const auto sums = [&] { return Arrays{download(sum(x)), download(sum(x, 0)), download(sum(x, 1))}; };
  const Arrays first = sums();
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(equal(sums(), first));
}

}  // namespace
}  // namespace hl::test
