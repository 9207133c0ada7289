// Runs a suite on every device, executor or precision.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "array.hpp"
#include "hotloop/trainer.hpp"

namespace hl::test {

/// Where a test runs. Auto means that the suite does not vary that setting.
struct Target {
  bool gpu = false;
  Executor executor = Executor::Auto;
  Precision precision = Precision::Auto;
};
using Targets = std::vector<Target>;

/// "cuda", "cpu_bf16" or "cuda_graph_tf32": the end of the test's name.
[[nodiscard]] std::string target_name(const testing::TestParamInfo<Target>& info);
std::ostream& operator<<(std::ostream& out, const Target& target);

[[nodiscard]] Targets every_device();
[[nodiscard]] Targets gpu_alone();
/// Each device with each of its precisions.
[[nodiscard]] Targets every_precision();
/// Each device with each of its executors.
[[nodiscard]] Targets every_executor();
/// Each device, executor and precision. Models must be ones that `fused` serves: 1 to 8 hidden layers up to
/// 512 wide, and no BatchNorm or Layer class of a user's.
[[nodiscard]] Targets every_trainer();
/// Those that serve any model.
[[nodiscard]] Targets layerwise_trainers();
[[nodiscard]] Targets graph_trainers();
[[nodiscard]] Targets fused_trainers();

/// For SetUp. Skips where the target's GPU is missing, or fails if HOTLOOP_REQUIRE_GPU=1.
void require(const Target& target);

class TargetTest : public testing::TestWithParam<Target> {
 public:
  [[nodiscard]] static Device device();
  [[nodiscard]] static Precision precision() { return GetParam().precision; }
  [[nodiscard]] static TrainerOptions options(std::int64_t batch, const Schedule& schedule = Constant{},
                                              std::uint64_t seed = 0);
  /// The array as a tensor on the target's device.
  [[nodiscard]] static Tensor put(const Array& x, DType dtype = DType::F32, Layout layout = Layout::Packed);
  [[nodiscard]] static Tensor zeros(const Shape& shape, DType dtype = DType::F32);

 protected:
  void SetUp() override { require(GetParam()); }

  Random random_{1};
};

}  // namespace hl::test

// NOLINTBEGIN(bugprone-macro-parentheses): `suite` is the name of a class.
/// Declares a suite whose TEST_Ps run on each of `targets`.
#define HL_SUITE(suite, targets)                  \
  class suite : public ::hl::test::TargetTest {}; \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(targets), ::hl::test::target_name)
// NOLINTEND(bugprone-macro-parentheses)
