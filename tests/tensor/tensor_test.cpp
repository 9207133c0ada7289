// Making tensors, reading them, and printing them.
#include <sstream>
#include <string>

#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(TensorTest, every_device());

TEST_P(TensorTest, HasAnyRankAndType) {
  for (const DType dtype : kDTypes) {
    Shape shape;
    for (int rank = 0; rank <= 10; ++rank) {
      SCOPED_TRACE(describe(dtype, shape));
      const Tensor x = Tensor::full(shape, 7, dtype, device());
      EXPECT_TRUE(x.defined());
      EXPECT_EQ(x.rank(), rank);
      EXPECT_EQ(x.numel(), filled(shape, 7).numel());
      EXPECT_TRUE(is_packed(x, dtype, device()));
      EXPECT_TRUE(equal(x, filled(shape, 7)));
      shape.push_back(1 + (rank + 1) % 3);
    }
  }
}

TEST_P(TensorTest, IsPackedInRowMajorOrder) {
  const Tensor x = Tensor::empty({2, 3, 5}, DType::U8, device());
  EXPECT_EQ(x.strides(), (Shape{15, 5, 1}));
  EXPECT_EQ(x.size(0), 2);
  EXPECT_EQ(x.size(-1), 5);
  EXPECT_EQ(x.size(-3), 2);
  EXPECT_FALSE(x.is_pinned());
}

TEST_P(TensorTest, ZerosClearsMemoryThatWasInUse) {
  for (const DType dtype : kDTypes) {
    for (const std::int64_t length : kLengths) {
      (void)Tensor::full({length}, 9, dtype, device());
      EXPECT_TRUE(equal(Tensor::zeros({length}, dtype, device()), filled({length}, 0)));
    }
  }
}

TEST_P(TensorTest, FillWritesAViewAndNothingAroundIt) {
  for (const DType dtype : kDTypes) {
    for (const std::int64_t length : {0, 1, 7, 16, 1031, 70'001}) {
      SCOPED_TRACE(describe(dtype, {length}));
      const Tensor whole = Tensor::zeros({3, length + 2}, dtype, device());
      whole.slice(0, 0, 1).slice(1, 1, length + 1).fill(5);
      whole.slice(0, 1, 3).slice(1, 1, length + 1).transpose().fill(5);
      EXPECT_TRUE(equal(whole.slice(1, 1, length + 1), filled({3, length}, 5)));
      EXPECT_EQ(reduced(Reduction::Sum, download(whole)).values[0], 15 * length);
    }
  }
}

TEST_P(TensorTest, HoldsVectorsOfEachType) {
  const std::vector<float> floats{1.5F, -2.0F, 0.1F, 4.0F, 5.0F, 6.0F};
  const std::vector<std::int32_t> integers{16'777'217, -2'147'483'647 - 1, 2'147'483'647};
  const std::vector<std::uint8_t> bytes{0, 128, 255};
  EXPECT_EQ(Tensor::from(floats, {2, 3}, device()).to_vector(), floats);
  EXPECT_EQ(Tensor::from(integers, {3}, device()).to_vector<std::int32_t>(), integers);
  EXPECT_EQ(Tensor::from(bytes, {3, 1}, device()).to_vector<std::uint8_t>(), bytes);
  EXPECT_TRUE(is_packed(Tensor::from(bytes, {3}, device()), DType::U8, device()));
  EXPECT_TRUE(Tensor::from(std::vector<float>{}, {0, 3}, device()).to_vector().empty());
}

TEST_P(TensorTest, ToVectorConvertsAndFollowsStrides) {
  const Tensor x = put(counting({2, 3}), DType::BF16).transpose();
  EXPECT_EQ(x.to_vector(), (std::vector<float>{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(x.to_vector<std::int32_t>(), (std::vector<std::int32_t>{0, 3, 1, 4, 2, 5}));
}

TEST_P(TensorTest, ItemIsExact) {
  EXPECT_EQ(Tensor::full({}, 16'777'217, DType::I32, device()).item(), 16'777'217);
  EXPECT_EQ(Tensor::full({1, 1}, 0.1, DType::F32, device()).item(), double{0.1F});
  EXPECT_EQ(Tensor::full({1}, -1.5, DType::BF16, device()).item(), -1.5);
  EXPECT_EQ(put(counting({256}), DType::U8).slice(0, 255, 256).item(), 255);
}

TEST_P(TensorTest, CopiesOfTheHandleShareTheElements) {
  Tensor original = Tensor::zeros({3}, DType::F32, device());
  const Tensor copy = original;
  original.fill(2);
  original = Tensor();
  EXPECT_FALSE(original.defined());
  EXPECT_EQ(copy.data<float>(), copy.raw_data());
  EXPECT_TRUE(equal(copy, filled({3}, 2)));
}

HL_SUITE(PrintTest, every_device());

std::string printed(const Tensor& tensor) {
  std::ostringstream out;
  out << tensor;
  return out.str();
}

testing::AssertionResult in_order(const std::string& text, const std::vector<std::string>& parts) {
  std::size_t at = 0;
  for (const std::string& part : parts) {
    at = text.find(part, at);
    if (at == std::string::npos) return testing::AssertionFailure() << part << " is not next in " << text;
    at += part.size();
  }
  return testing::AssertionSuccess();
}

TEST_P(PrintTest, ShowsValuesThenTypeShapeAndDevice) {
  for (const DType dtype : kDTypes) {
    const Tensor x = put({{2, 3}, {11, 65, 13, 14, 15, 200}}, dtype, Layout::Transposed);
    EXPECT_TRUE(in_order(
        printed(x), {"11", "65", "13", "14", "15", "200", to_string(dtype), "[2, 3]", to_string(device())}));
  }
}

TEST_P(PrintTest, KeepsFractionsAndLongIntegers) {
  EXPECT_TRUE(in_order(printed(put({{3}, {-1.25, kNaN, kInfinity}})), {"-1.25", "nan", "inf"}));
  EXPECT_TRUE(mentions(printed(put(filled({}, 123'456'789), DType::I32)), {"123456789"}));
}

TEST_P(PrintTest, LeavesOutTheMiddleOfLongAxes) {
  const std::string text = printed(put(counting({300, 200}), DType::I32));
  EXPECT_TRUE(in_order(text, {"0", "...", "199", "...", "59800", "59999", "[300, 200]"}));
  EXPECT_LT(text.size(), 2000U);
}

TEST_P(PrintTest, ShowsTheShapeOfNothing) {
  EXPECT_TRUE(in_order(printed(put(filled({3, 0}, 0))), {"fp32", "[3, 0]"}));
}

}  // namespace
}  // namespace hl::test
