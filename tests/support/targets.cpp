#include "support/targets.hpp"

#include <algorithm>
#include <cstdlib>
#include <ostream>
#include <string_view>

#include "hotloop/layers.hpp"

namespace hl::test {

// The other lists of executors and precisions derive from this one.
Targets every_trainer() {
  return {
      {.gpu = false, .executor = Executor::Eager, .precision = Precision::FP32},
      {.gpu = false, .executor = Executor::Eager, .precision = Precision::BF16},
      {.gpu = true, .executor = Executor::Eager, .precision = Precision::FP32},
      {.gpu = true, .executor = Executor::Eager, .precision = Precision::TF32},
      {.gpu = true, .executor = Executor::Eager, .precision = Precision::BF16},
      {.gpu = true, .executor = Executor::Graph, .precision = Precision::FP32},
      {.gpu = true, .executor = Executor::Graph, .precision = Precision::TF32},
      {.gpu = true, .executor = Executor::Graph, .precision = Precision::BF16},
      {.gpu = true, .executor = Executor::Fused, .precision = Precision::BF16},
  };
}

namespace {

Targets trainers_where(bool (*keep)(const Target&)) {
  Targets targets = every_trainer();
  std::erase_if(targets, [=](const Target& target) { return !keep(target); });
  return targets;
}

bool gpu_has_bf16() {
  static const bool has = Trainer({Linear(1, 1)}, MSE(), SGD(), {.batch = 1}).precision() == Precision::BF16;
  return has;
}

/// What the target needs and this machine lacks, if anything.
std::string_view missing(const Target& target) {
  if (!target.gpu) return {};
  if (Device::gpu_count() == 0) return "a GPU";
  return target.precision == Precision::BF16 && !gpu_has_bf16() ? "a GPU with bf16" : "";
}

}  // namespace

Targets every_device() { return {{.gpu = false}, {.gpu = true}}; }

Targets gpu_alone() { return {{.gpu = true}}; }

Targets every_precision() {
  Targets targets = trainers_where([](const Target& target) { return target.executor == Executor::Eager; });
  for (Target& target : targets) target.executor = Executor::Auto;
  return targets;
}

Targets every_executor() {
  Targets targets = trainers_where([](const Target& target) { return target.precision == Precision::BF16; });
  for (Target& target : targets) target.precision = Precision::Auto;
  return targets;
}

Targets layerwise_trainers() {
  return trainers_where([](const Target& target) {
    return target.executor == Executor::Eager || target.executor == Executor::Graph;
  });
}

Targets fused_trainers() {
  return trainers_where([](const Target& target) { return target.executor == Executor::Fused; });
}

Targets graph_trainers() {
  return trainers_where([](const Target& target) { return target.executor == Executor::Graph; });
}

std::ostream& operator<<(std::ostream& out, const Target& target) {
  out << (target.gpu ? "cuda" : "cpu");
  if (target.executor != Executor::Auto) out << '_' << to_string(target.executor);
  if (target.precision != Precision::Auto) out << '_' << to_string(target.precision);
  return out;
}

std::string target_name(const testing::TestParamInfo<Target>& info) {
  return testing::PrintToString(info.param);
}

void require(const Target& target) {
  const std::string_view need = missing(target);
  if (need.empty()) return;
  const char* required = std::getenv("HOTLOOP_REQUIRE_GPU");
  if (required != nullptr && std::string_view(required) == "1") {
    FAIL() << "Needs " << need << ", and HOTLOOP_REQUIRE_GPU=1 forbids skipping.";
  }
  GTEST_SKIP() << "Needs " << need << '.';
}

Device TargetTest::device() { return GetParam().gpu ? Device::cuda() : Device::cpu(); }

TrainerOptions TargetTest::options(std::int64_t batch, const Schedule& schedule, std::uint64_t seed) {
  return {.batch = batch,
          .schedule = schedule,
          .seed = seed,
          .device = device(),
          .executor = GetParam().executor,
          .precision = precision()};
}

Tensor TargetTest::zeros(const Shape& shape, DType dtype) { return Tensor::zeros(shape, dtype, device()); }

Tensor TargetTest::put(const Array& x, DType dtype, Layout layout) {
  return upload(x, dtype, device(), layout);
}

}  // namespace hl::test
