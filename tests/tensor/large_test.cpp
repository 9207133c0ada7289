// Tensors of more than 2^31 elements. They take up to 9 GB; --gtest_filter=-Large* leaves them out.
#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(LargeTensorTest, every_device());

TEST_P(LargeTensorTest, BytesPastTwoToThe31) {
  constexpr std::int64_t kWidth = 1 << 20;
  constexpr std::int64_t kRows = 2049;
  const Tensor x = Tensor::full({kRows, kWidth}, 2, DType::U8, device());
  ASSERT_EQ(x.numel(), kRows * kWidth);
  const auto corner = [](const Tensor& t) {
    return t.slice(0, kRows - 2, kRows).slice(1, kWidth - 2, kWidth);
  };
  corner(x).copy_from(put({{2, 2}, {3, 4, 5, 6}}, DType::U8));

  // 2^32 + 2^21 + 10, wrapped around.
  EXPECT_EQ(sum(x).item(), 2 * kWidth + 10);
  EXPECT_TRUE(equal(max(x, 1).slice(0, kRows - 3, kRows), {{3}, {2, 4, 6}}));
  EXPECT_TRUE(equal(argmax(x.slice(1, kWidth - 3, kWidth), 0), {{3}, {0, kRows - 1, kRows - 1}}));
  EXPECT_TRUE(equal(corner(x + 1), {{2, 2}, {4, 5, 6, 7}}));
  // The index does not fit in int32.
  EXPECT_ERROR(Error, argmax(x), "argmax");
}

HL_SUITE(LargeGpuTest, gpu_alone());

TEST_P(LargeGpuTest, SoftmaxOverMoreThanABillionRows) {
  constexpr std::int64_t kRows = 1'100'000'000;
  const Array last = random_.elements({64, 2}, DType::BF16);
  Tensor y;
  try {
    const Tensor x = Tensor::zeros({kRows, 2}, DType::BF16, device());
    x.slice(0, kRows - 64, kRows).copy_from(put(last, DType::BF16));
    y = softmax(x);
  } catch (const OutOfMemory& error) {
    GTEST_SKIP() << error.what();
  }
  EXPECT_TRUE(
      each_near(download(y.slice(0, kRows - 64, kRows)), reference::softmax(last), tolerance(DType::BF16)));
  for (const std::int64_t first : {0, (1 << 30) - 32}) {
    EXPECT_TRUE(equal(y.slice(0, first, first + 64), filled({64, 2}, 0.5)));
  }
}

}  // namespace
}  // namespace hl::test
