// Streams, their scopes, and asynchronous transfers.
#include <thread>

#include "support/test.hpp"

namespace hl::test {
namespace {

/// Queues enough work that a reader on another stream would come too early. The result is all `rounds`.
Tensor slow_count(int rounds, Device device) {
  Tensor x = Tensor::zeros({4 * kMillion}, DType::F32, device);
  for (int i = 0; i < rounds; ++i) x = x + 1;
  return x;
}

HL_SUITE(StreamTest, every_device());

TEST_P(StreamTest, ScopesNestAndUnwind) {
  const auto current = [] { return Stream::current(device()).handle(); };
  const Stream outer(device());
  const Stream inner(device());
  EXPECT_TRUE(outer.device() == device());
  EXPECT_EQ(outer.handle() != inner.handle(), device().is_cuda());
  EXPECT_EQ(current(), nullptr);
  {
    const StreamScope outer_scope(outer);
    {
      const StreamScope inner_scope(inner);
      EXPECT_EQ(current(), inner.handle());
    }
    const StreamScope other_device(Stream{Device::cpu()});
    EXPECT_EQ(current(), outer.handle());
  }
  EXPECT_EQ(current(), nullptr);
}

TEST_P(StreamTest, AScopeBelongsToItsThread) {
  const StreamScope scope(Stream{device()});
  std::thread([] { EXPECT_EQ(Stream::current(device()).handle(), nullptr); }).join();
}

TEST_P(StreamTest, WrapUsesTheCallersStreamAndDoesNotDestroyIt) {
  const Stream own(device());
  {
    const StreamScope scope(Stream::wrap(own.handle(), device()));
    EXPECT_EQ(Stream::current(device()).handle(), own.handle());
    EXPECT_EQ(mean(slow_count(2, device()).slice(0, 0, 64)).item(), 2);
  }
  const StreamScope scope(own);
  EXPECT_EQ(max(slow_count(3, device())).item(), 3);
}

TEST_P(StreamTest, WaitForOrdersTwoStreams) {
  const Stream producer(device());
  const Stream consumer(device());
  const StreamScope producing(producer);
  const Tensor x = slow_count(12, device());
  consumer.wait_for(producer);
  const StreamScope consuming(consumer);
  EXPECT_EQ(max(-x).item(), -12);
}

TEST_P(StreamTest, ATensorOutlivesTheStreamThatMadeIt) {
  Tensor x;
  {
    const Stream stream(device());
    const StreamScope scope(stream);
    x = slow_count(12, device());
    stream.synchronize();
  }
  EXPECT_EQ(max(-x).item(), -12);
  x = Tensor();
  EXPECT_EQ(sum(put(counting({5}))).item(), 10);
}

TEST(Pinned, IsHostMemory) {
  const Tensor x = Tensor::pinned({3, 2}, DType::I32);
  EXPECT_TRUE(is_packed(x, DType::I32, Device::cpu()));
  x.fill(4);
  x.data<std::int32_t>()[5] = 7;
  EXPECT_EQ(sum(x).item(), 27);
  EXPECT_EQ(Tensor::pinned({0}).numel(), 0);
}

HL_SUITE(AsyncCopyTest, gpu_alone());

TEST_P(AsyncCopyTest, RunsInTheOrderOfTheStream) {
  const Stream stream(device());
  const StreamScope scope(stream);
  for (const DType dtype : kDTypes) {
    const Array values = random_.integers({3, 10'007}, 0, 100);
    const Tensor source = Tensor::pinned(values.shape, dtype);
    const Tensor result = Tensor::pinned(values.shape, dtype);
    EXPECT_TRUE(source.is_pinned());
    source.copy_from(upload(values, dtype, Device::cpu()));
    const Tensor x = Tensor::empty(values.shape, dtype, device());
    (void)slow_count(4, device());
    x.copy_from_async(source);
    result.copy_from_async(x + x);
    stream.synchronize();
    EXPECT_TRUE(equal(result, scaled(values, 2)));
  }
}

TEST_P(AsyncCopyTest, ServesViewsOfPinnedMemory) {
  const Tensor host = Tensor::pinned({3, 2});
  host.fill(9);
  host.slice(0, 1, 2).copy_from_async(put(counting({1, 2})));
  Stream::current(device()).synchronize();
  EXPECT_TRUE(equal(host, {{3, 2}, {9, 9, 0, 1, 9, 9}}));
}

TEST_P(AsyncCopyTest, RefusesWhatItCannotQueue) {
  const Tensor x = put(counting({2, 2}));
  EXPECT_ERROR(Error, x.copy_from_async(x.to(Device::cpu())), "copy_from_async", "pinned");
  EXPECT_ERROR(Error, x.transpose().copy_from_async(Tensor::pinned({2, 2})), "copy_from_async");
  EXPECT_ERROR(ShapeError, x.copy_from_async(Tensor::pinned({2})), "copy_from_async", "[2, 2]", "[2]");
  EXPECT_ERROR(TypeError, x.copy_from_async(Tensor::pinned({2, 2}, DType::I32)), "copy_from_async", "fp32",
               "int32");
}

}  // namespace
}  // namespace hl::test
