// Bad input to tensor operations: the error's type, and a message with the operation and both sides.
#include "support/test.hpp"

namespace hl::test {
namespace {

HL_SUITE(TensorErrorTest, every_device());

TEST_P(TensorErrorTest, ShapesThatDoNotMeet) {
  const Tensor a = zeros({2, 3});
  const Tensor b = zeros({4, 5});
  EXPECT_ERROR(ShapeError, a + b, "add|+", "[2, 3]", "[4, 5]");
  EXPECT_ERROR(ShapeError, a - b, "sub|-", "[2, 3]", "[4, 5]");
  EXPECT_ERROR(ShapeError, a * b, "mul|*", "[2, 3]", "[4, 5]");
  EXPECT_ERROR(ShapeError, a / b, "div|/", "[2, 3]", "[4, 5]");
  EXPECT_ERROR(ShapeError, a + zeros({0}), "add|+", "[2, 3]", "[0]");
  EXPECT_ERROR(ShapeError, matmul(a, b), "matmul", "[2, 3]", "[4, 5]");
  EXPECT_ERROR(ShapeError, matmul(a, zeros({3})), "matmul", "[2, 3]", "[3]");
  EXPECT_ERROR(ShapeError, matmul(zeros({1, 5, 2}), a), "matmul", "[1, 5, 2]", "[2, 3]");
  EXPECT_ERROR(ShapeError, a.copy_from(b), "copy_from", "[2, 3]", "[4, 5]");
  EXPECT_ERROR(ShapeError, zeros({1, 3}).copy_from(a), "copy_from", "[1, 3]", "[2, 3]");
}

TEST_P(TensorErrorTest, TypesThatDoNotMeet) {
  const Tensor a = zeros({2, 2});
  EXPECT_ERROR(TypeError, a + zeros({2, 2}, DType::I32), "add|+", "fp32", "int32");
  EXPECT_ERROR(TypeError, zeros({}, DType::U8) * a, "mul|*", "u8", "fp32");
  EXPECT_ERROR(TypeError, matmul(a, zeros({2, 2}, DType::BF16)), "matmul", "fp32", "bf16");
  EXPECT_ERROR(TypeError, a.data<std::int32_t>(), "data", "fp32", "int32");
}

TEST_P(TensorErrorTest, IntegersWhereFloatsAreNeeded) {
  for (const DType dtype : {DType::I32, DType::U8}) {
    const Tensor x = zeros({2, 2}, dtype);
    const std::string type = to_string(dtype);
    EXPECT_ERROR(TypeError, x / x, "div|/", type);
    EXPECT_ERROR(TypeError, x / 2, "div|/", type);
    EXPECT_ERROR(TypeError, 2 / x, "div|/", type);
    EXPECT_ERROR(TypeError, relu(x), "relu|ReLU", type);
    EXPECT_ERROR(TypeError, sigmoid(x), "sigmoid|Sigmoid", type);
    EXPECT_ERROR(TypeError, tanh(x), "tanh|Tanh", type);
    EXPECT_ERROR(TypeError, softmax(x), "softmax", type);
    EXPECT_ERROR(TypeError, matmul(x, x), "matmul", type);
  }
}

TEST_P(TensorErrorTest, ScalarsThatAnIntegerCannotHold) {
  EXPECT_ERROR(Error, zeros({2}, DType::I32) * 0.5, "mul|*", "int32", "0.5");
  EXPECT_ERROR(Error, zeros({2}, DType::I32) + 0x1p31, "add|+", "int32");
  EXPECT_ERROR(Error, zeros({2}, DType::I32) + kNaN, "add|+", "int32");
  EXPECT_ERROR(Error, zeros({2}, DType::U8) + 256, "add|+", "u8", "256");
  EXPECT_ERROR(Error, -1 * zeros({2}, DType::U8), "mul|*", "u8", "-1");
}

TEST_P(TensorErrorTest, AxesAndRangesOutOfBounds) {
  const Tensor x = zeros({4, 6});
  for (const int axis : {2, -3}) {
    const std::string number = std::to_string(axis);
    EXPECT_ERROR(ShapeError, x.size(axis), "size", number);
    EXPECT_ERROR(ShapeError, x.slice(axis, 0, 1), "slice", number);
    EXPECT_ERROR(ShapeError, x.transpose(0, axis), "transpose", number);
    EXPECT_ERROR(ShapeError, sum(x, axis), "sum", number);
    EXPECT_ERROR(ShapeError, mean(x, axis), "mean", number);
    EXPECT_ERROR(ShapeError, max(x, axis), "max", number);
    EXPECT_ERROR(ShapeError, argmax(x, axis), "argmax", number);
  }
  EXPECT_ERROR(ShapeError, x.slice(0, 0, 5), "slice", "5", "4");
  EXPECT_ERROR(ShapeError, x.slice(0, -1, 2), "slice", "-1");
  EXPECT_ERROR(ShapeError, x.slice(1, 3, 2), "slice", "3", "2");
  EXPECT_ERROR(ShapeError, zeros({3}).transpose(), "transpose");
  EXPECT_ERROR(ShapeError, softmax(zeros({})), "softmax");
}

TEST_P(TensorErrorTest, WrongNumbersOfElements) {
  const Tensor x = zeros({4, 6});
  EXPECT_ERROR(ShapeError, x.reshape({5, 5}), "reshape", "[4, 6]", "[5, 5]");
  EXPECT_ERROR(ShapeError, x.reshape({5, -1}), "reshape", "[4, 6]", "[5, -1]");
  EXPECT_ERROR(ShapeError, x.reshape({-1, -1}), "reshape");
  EXPECT_ERROR(ShapeError, x.reshape({-4, -6}), "reshape");
  EXPECT_ERROR(ShapeError, x.reshape({0, -1}), "reshape");
  EXPECT_ERROR(ShapeError, x.item(), "item", "[4, 6]");
  EXPECT_ERROR(ShapeError, zeros({0}).item(), "item", "[0]");
  EXPECT_ERROR(ShapeError, Tensor::from(std::vector<float>(5), {2, 3}, device()), "from", "5", "[2, 3]");
}

TEST_P(TensorErrorTest, ImpossibleShapes) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 32;
  EXPECT_ERROR(ShapeError, zeros({2, -3}), "[2, -3]");
  // The count of elements, then the count of bytes, wraps around to 0.
  EXPECT_ERROR(Error, zeros({kHuge, kHuge}), "");
  EXPECT_ERROR(Error, zeros({kHuge, kHuge / 4}), "");
  EXPECT_ERROR(ShapeError, zeros({0}).reshape({kHuge, kHuge}), "reshape");
}

TEST_P(TensorErrorTest, SenselessWrapsAndRanges) {
  const Tensor x = zeros({6});
  EXPECT_ERROR(Error, Tensor::wrap(x.raw_data(), {2, 3}, DType::F32, device(), {3}), "wrap");
  EXPECT_ERROR(Error, Tensor::wrap(x.raw_data(), {2, 3}, DType::F32, device(), {3, -1}), "wrap");
  EXPECT_ERROR(Error, Tensor::wrap(nullptr, {2, 3}, DType::F32, device()), "wrap");
  EXPECT_ERROR(ValueError, Tensor::uniform({2}, 1, -1, 0, device()), "uniform");
  EXPECT_ERROR(ValueError, Tensor::uniform({2}, 0, static_cast<float>(kNaN), 0, device()), "uniform");
}

TEST_P(TensorErrorTest, UndefinedTensors) {
  const Tensor none;
  const Tensor x = zeros({1, 1});
  EXPECT_ERROR(Error, none + x, "add|+");
  EXPECT_ERROR(Error, x * none, "mul|*");
  EXPECT_ERROR(Error, -none, "");
  EXPECT_ERROR(Error, relu(none), "relu|ReLU");
  EXPECT_ERROR(Error, softmax(none), "softmax");
  EXPECT_ERROR(Error, matmul(x, none), "matmul");
  EXPECT_ERROR(Error, sum(none), "sum");
  EXPECT_ERROR(Error, x.copy_from(none), "copy_from");
  EXPECT_ERROR(Error, none.copy_from(x), "copy_from");
  EXPECT_ERROR(Error, none.fill(1), "fill");
  EXPECT_ERROR(Error, none.reshape({1}), "reshape");
  EXPECT_ERROR(Error, none.item(), "item");
  EXPECT_ERROR(Error, none.clone(), "");
  EXPECT_ERROR(Error, none.contiguous(), "");
  EXPECT_ERROR(Error, none.to(device()), "");
  EXPECT_ERROR(Error, none.to(DType::F32), "");
  EXPECT_ERROR(Error, none.to_vector(), "");
  EXPECT_ERROR(Error, none.data<float>(), "");
}

HL_SUITE(TwoDeviceErrorTest, gpu_alone());

TEST_P(TwoDeviceErrorTest, DevicesThatDoNotMeet) {
  const Tensor gpu = zeros({2, 2});
  const Tensor cpu = gpu.to(Device::cpu());
  EXPECT_ERROR(DeviceError, gpu + cpu, "add|+", "cuda:0", "cpu");
  EXPECT_ERROR(DeviceError, cpu / gpu, "div|/", "cuda:0", "cpu");
  EXPECT_ERROR(DeviceError, matmul(cpu, gpu), "matmul", "cuda:0", "cpu");
}

}  // namespace
}  // namespace hl::test
