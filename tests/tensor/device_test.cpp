// Devices, their memory, and the names of things.
#include <optional>
#include <string>

#include "support/test.hpp"

namespace hl::test {
namespace {

TEST(Names, OfTypesAndShapes) {
  EXPECT_EQ(to_string(DType::F32), "fp32");
  EXPECT_EQ(to_string(DType::BF16), "bf16");
  EXPECT_EQ(to_string(DType::I32), "int32");
  EXPECT_EQ(to_string(DType::U8), "u8");
  EXPECT_EQ((Shape{size_of(DType::F32), size_of(DType::BF16), size_of(DType::I32), size_of(DType::U8)}),
            (Shape{4, 2, 4, 1}));
  EXPECT_EQ(to_string(Shape{2, 3}), "[2, 3]");
  EXPECT_EQ(to_string(Shape{}), "[]");
}

TEST(Names, OfPrecisionsAndExecutorsParseBack) {
  for (const char* name : {"auto", "fp32", "tf32", "bf16"}) EXPECT_EQ(to_string(parse_precision(name)), name);
  for (const char* name : {"auto", "eager", "graph"}) EXPECT_EQ(to_string(parse_executor(name)), name);
  EXPECT_EQ(parse_precision("tf32"), Precision::TF32);
  EXPECT_EQ(parse_executor("graph"), Executor::Graph);
  EXPECT_ERROR(ValueError, parse_precision("fp64"), "fp64");
  EXPECT_ERROR(ValueError, parse_executor("lazy"), "lazy");
}

TEST(Devices, AutomaticIsTheFirstGpuOrElseTheCpu) {
  EXPECT_EQ(Device::automatic().index(), Device::gpu_count() > 0 ? 0 : -1);
  EXPECT_TRUE(Device::parse("auto") == Device::automatic());
  EXPECT_TRUE(Tensor::zeros({1}).device() == Device::automatic());
}

TEST(Devices, AnAbsentGpuIsAnError) {
  EXPECT_ERROR(DeviceError, Device::cuda(Device::gpu_count()), "");
  EXPECT_ERROR(DeviceError, Device::parse("cuda:" + std::to_string(Device::gpu_count())), "");
  EXPECT_ERROR(DeviceError, Device::cuda(-1), "");
}

TEST(Devices, AMalformedNameIsAnError) {
  for (const char* name : {"tpu", "cuda:", "cuda:x", "cuda:0x", "cpu0", ""}) {
    EXPECT_ERROR(ValueError, Device::parse(name), name) << name;
  }
}

HL_SUITE(DeviceTest, every_device());

TEST_P(DeviceTest, HasNames) {
  const bool gpu = GetParam().gpu;
  EXPECT_EQ(device().is_cuda(), gpu);
  EXPECT_EQ(device().is_cpu(), !gpu);
  EXPECT_EQ(to_string(device()), gpu ? "cuda:0" : "cpu");
  EXPECT_TRUE(Device::parse(to_string(device())) == device());
  EXPECT_TRUE(Device::parse(gpu ? "cuda" : "cpu") == device());
  EXPECT_EQ(device().name() == "CPU", !gpu);
}

TEST_P(DeviceTest, CountsMemoryUntilTheLastHandleGoes) {
  const std::int64_t before = memory_usage(device()).current;
  const std::int64_t bytes = device().is_cuda() ? 1 << 22 : 0;
  std::optional<Tensor> view = Tensor::zeros({1 << 20}, DType::F32, device()).slice(0, 1, 2);
  EXPECT_EQ(memory_usage(device()).current, before + bytes);
  view.reset();
  EXPECT_EQ(memory_usage(device()).current, before);
  EXPECT_GE(memory_usage(device()).peak, before + bytes);
}

TEST_P(DeviceTest, RunningOutOfMemoryStatesTheBytesAndDoesNoHarm) {
  const MemoryUsage before = memory_usage(device());
  EXPECT_ERROR(OutOfMemory, Tensor::empty({1 << 24, 1 << 24}, DType::F32, device()), "1125899906842624");
  EXPECT_EQ(memory_usage(device()).current, before.current);
  EXPECT_EQ(memory_usage(device()).peak, before.peak);
  EXPECT_EQ(sum(Tensor::full({1000}, 2, DType::F32, device())).item(), 2000);
}

}  // namespace
}  // namespace hl::test
