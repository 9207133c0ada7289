// Matrix products of tensors.
#include <cmath>

#include "support/test.hpp"

namespace hl::test {
namespace {

struct Sizes {
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;
};

void expect_product(Random& random, Sizes sizes, DType dtype, Layout left = Layout::Packed,
                    Layout right = Layout::Packed) {
  const Array a = random.reals({sizes.m, sizes.k}, -1, 1, dtype);
  const Array b = random.reals({sizes.k, sizes.n}, -1, 1, dtype);
  SCOPED_TRACE(describe(dtype, a.shape, left) + " times " + describe(dtype, b.shape, right));
  const Tensor product = matmul(TargetTest::put(a, dtype, left), TargetTest::put(b, dtype, right));
  EXPECT_TRUE(is_packed(product, dtype, TargetTest::device()));

  // The sum is fp32 for both types; bf16 rounds it once.
  const double typical = std::sqrt(static_cast<double>(sizes.k)) / 3;
  EXPECT_TRUE(each_near(download(product), reference::matmul(a, b), tolerance(dtype),
                        4 * tolerance(Precision::FP32) * typical));
}

HL_SUITE(MatmulTest, every_device());

TEST_P(MatmulTest, MatchesAWorkedExample) {
  EXPECT_TRUE(equal(matmul(put(counting({2, 3})), put(counting({3, 2}))), {{2, 2}, {10, 13, 28, 40}}));
}

TEST_P(MatmulTest, ServesAwkwardSizes) {
  const std::vector<Sizes> all{{1, 1, 1},      {1, 37, 1},     {13, 1, 11},    {1, 64, 40},    {40, 64, 1},
                               {7, 13, 5},     {8, 8, 8},      {67, 131, 37},  {128, 256, 64}, {3, 4099, 5},
                               {16, 4096, 16}, {70'001, 3, 2}, {2, 3, 70'001}, {263, 72, 520}};
  for (const DType dtype : kFloatTypes) {
    for (const Sizes& sizes : all) expect_product(random_, sizes, dtype);
  }
}

TEST_P(MatmulTest, ServesTransposedSlicedAndUnalignedOperands) {
  for (const DType dtype : kFloatTypes) {
    for (const Sizes& sizes : {Sizes{7, 13, 5}, Sizes{32, 64, 16}, Sizes{70, 550, 42}, Sizes{424, 72, 392},
                               Sizes{1, 9, 1}, Sizes{5, 1, 3}}) {
      for (const Layout left : kLayouts) {
        for (const Layout right : kLayouts) expect_product(random_, sizes, dtype, left, right);
      }
    }
  }
}

TEST_P(MatmulTest, ServesEveryRemainderOfRowsAndColumns) {
  for (std::int64_t m = 1; m <= 13; ++m) {
    for (std::int64_t n = 1; n <= 66; ++n) {
      for (const Layout right : {Layout::Packed, Layout::Transposed})
        expect_product(random_, {m, 1 + (m + n) % 19, n}, DType::F32, Layout::Packed, right);
    }
  }
}

TEST_P(MatmulTest, SumsOverManyUnalignedRows) {
  for (const DType dtype : kFloatTypes) {
    for (const Sizes& sizes :
         {Sizes{10, 8192, 72}, Sizes{24, 9001, 131}, Sizes{127, 2464, 37}, Sizes{3, 70'001, 2}})
      expect_product(random_, sizes, dtype, Layout::Transposed);
  }
}

TEST_P(MatmulTest, AnEmptySumIsZero) {
  for (const DType dtype : kFloatTypes) {
    (void)Tensor::full({3, 4}, kNaN, dtype, device());
    EXPECT_TRUE(
        equal(matmul(put(filled({3, 0}, 0), dtype), put(filled({0, 4}, 0), dtype)), filled({3, 4}, 0)));
    expect_product(random_, {0, 5, 3}, dtype);
    expect_product(random_, {3, 5, 0}, dtype);
  }
}

TEST_P(MatmulTest, Bf16SumsInFp32) {
  // A bf16 sum of ones stalls at 256.
  const Tensor ones = Tensor::full({8, 16'384}, 1, DType::BF16, device());
  EXPECT_TRUE(equal(matmul(ones, ones.transpose()), filled({8, 8}, 16'384)));
}

TEST_P(MatmulTest, Fp32KeepsEveryBit) {
  const Array values = random_.reals({128, 128}, -1, 1);
  EXPECT_TRUE(equal(matmul(put(values), put(identity(128))), values));
}

}  // namespace
}  // namespace hl::test
