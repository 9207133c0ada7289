// Copies, conversions and transfers.
#include <bit>
#include <cmath>
#include <limits>

#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(CopyTest, every_device());

TEST_P(CopyTest, CloneIsPackedAndIndependent) {
  for (const DType dtype : kDTypes) {
    for (const Layout layout : kLayouts) {
      const Array values = random_.elements({37, 67}, dtype);
      SCOPED_TRACE(describe(dtype, values.shape, layout));
      const Tensor x = put(values, dtype, layout);
      const Tensor copy = x.clone();
      x.fill(0);
      EXPECT_TRUE(is_packed(copy, dtype, device()));
      EXPECT_TRUE(equal(copy, values));
    }
  }
}

TEST_P(CopyTest, NothingIsCopiedWhereNothingChanges) {
  const Tensor x = put(counting({3, 4}));
  EXPECT_EQ(x.contiguous().raw_data(), x.raw_data());
  EXPECT_EQ(x.transpose().to(device()).raw_data(), x.raw_data());
  EXPECT_EQ(x.transpose().to(DType::F32).raw_data(), x.raw_data());
  EXPECT_TRUE(is_packed(x.transpose().contiguous(), DType::F32, device()));
  EXPECT_TRUE(equal(x.transpose().contiguous(), transposed(counting({3, 4}))));
}

TEST_P(CopyTest, ConvertsBetweenAllTypes) {
  for (const DType from : kDTypes) {
    for (const std::int64_t length : kLengths) {
      const Array values = random_.reals({length}, -400, 400, from);
      for (const Layout layout : {Layout::Packed, Layout::Unaligned}) {
        const Tensor x = put(values, from, layout);
        for (const DType to : kDTypes) {
          SCOPED_TRACE(describe(from, values.shape, layout) + " to " + to_string(to));
          EXPECT_EQ(x.to(to).dtype(), to);
          EXPECT_TRUE(equal(x.to(to), converted(values, to)));
        }
      }
    }
  }
}

TEST_P(CopyTest, ConvertsAMillionElements) {
  const Array values = random_.reals({kMillion}, -400, 400);
  const Tensor x = put(values);
  EXPECT_TRUE(equal(x.to(DType::BF16).to(DType::F32), converted(values, DType::BF16)));
  EXPECT_TRUE(equal(x.to(DType::U8).to(DType::I32), converted(values, DType::U8)));
}

TEST_P(CopyTest, Bf16RoundsToNearestEven) {
  const double largest = std::numeric_limits<float>::max();
  const Array values{{7}, {257, 259, -257, 257.001, 258.999, largest, -kInfinity}};
  const Array expected{{7}, {256, 260, -256, 258, 258, kInfinity, -kInfinity}};
  EXPECT_TRUE(equal(put(values).to(DType::BF16), expected));
  EXPECT_TRUE(equal(converted(values, DType::BF16), expected));
}

TEST_P(CopyTest, Bf16KeepsEveryNaN) {
  // Cutting off the low half makes the first infinite, and a rounding carry makes the others zero.
  const std::vector<float> values{std::bit_cast<float>(0x7f800001U), std::bit_cast<float>(0x7fffffffU),
                                  std::bit_cast<float>(0xffffffffU)};
  EXPECT_TRUE(equal(Tensor::from(values, {3}, device()).to(DType::BF16), filled({3}, kNaN)));
}

TEST_P(CopyTest, IntegersTruncateAndSaturate) {
  const Array values{{9}, {1.75, -1.75, 256, -0.5, 0x1p31, -0x1p32, kInfinity, -kInfinity, kNaN}};
  for (const DType dtype : kFloatTypes) {
    const Tensor x = put(values, dtype);
    EXPECT_TRUE(equal(x.to(DType::U8), {{9}, {1, 0, 255, 0, 255, 0, 255, 0, 0}}));
    EXPECT_TRUE(equal(x.to(DType::I32), {{9}, {1, -1, 256, 0, 0x1p31 - 1, -0x1p31, 0x1p31 - 1, -0x1p31, 0}}));
  }
}

TEST_P(CopyTest, CopyFromServesAnyLayoutsTypesAndDirections) {
  const Array values = random_.integers({5, 9}, 0, 255);
  for (const Device from : {Device::cpu(), device()}) {
    for (const Device to : {Device::cpu(), device()}) {
      for (const Layout source : kLayouts) {
        for (const Layout target : kLayouts) {
          for (const DType dtype : {DType::F32, DType::U8}) {
            SCOPED_TRACE(describe(dtype, values.shape, source) + " on " + to_string(from) + " to " +
                         describe(DType::F32, values.shape, target) + " on " + to_string(to));
            const Tensor result = upload(filled(values.shape, kNaN), DType::F32, to, target);
            result.copy_from(upload(values, dtype, from, source));
            EXPECT_TRUE(equal(result, values));
          }
        }
      }
    }
  }
}

TEST_P(CopyTest, CopyFromBroadcastsAndSparesTheNeighbours) {
  for (const Device from : {Device::cpu(), device()}) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{4, 1}, Shape{1, 3}, Shape{4, 3}}) {
      const Array values = random_.elements(shape, DType::F32);
      const Tensor whole = put(filled({4, 5}, 9));
      whole.slice(1, 1, 4).copy_from(upload(values, DType::F32, from));
      EXPECT_TRUE(equal(whole.slice(1, 1, 4), broadcast(values, {4, 3})));
      EXPECT_TRUE(equal(whole.slice(1, 0, 1), filled({4, 1}, 9)));
      EXPECT_TRUE(equal(whole.slice(1, 4, 5), filled({4, 1}, 9)));
    }
  }
}

TEST_P(CopyTest, CopyFromShiftsWithinOneTensor) {
  for (const std::int64_t length : {std::int64_t{9}, kMillion}) {
    const Array values = counting({length});
    const Tensor x = put(values);
    const Tensor head = x.slice(0, 0, length - 1);
    const Tensor tail = x.slice(0, 1, length);
    const Array expected = counting({length - 1});
    tail.copy_from(head);
    EXPECT_TRUE(equal(tail, expected));
    head.copy_from(tail);
    EXPECT_TRUE(equal(head, expected));
  }
}

TEST_P(CopyTest, CopyFromReadsAnOverlappingSourceFirst) {
  const Array values = counting({131, 131});
  const Tensor x = put(values);
  x.copy_from(x);
  x.copy_from(x.transpose());
  EXPECT_TRUE(equal(x, transposed(values)));

  // Only the addresses tell that a wrapped tensor overlaps.
  x.copy_from(Tensor::wrap(x.raw_data(), x.shape(), DType::F32, device(), {1, 131}));
  EXPECT_TRUE(equal(x, values));

  x.copy_from(x.slice(1, 5, 6).transpose());
  EXPECT_TRUE(equal(x, broadcast(transposed(sliced(values, 1, 5, 6)), values.shape)));
}

TEST_P(CopyTest, ATransferHasFinishedOnReturn) {
  const Tensor host = Tensor::pinned({kMillion});
  const Tensor x = Tensor::empty({kMillion}, DType::F32, device());
  host.fill(1);
  x.copy_from(host);
  host.data<float>()[kMillion - 1] = 2;
  host.copy_from(x * 3);
  EXPECT_EQ(host.data<float>()[kMillion - 1], 3);
}

}  // namespace
}  // namespace hl::test
