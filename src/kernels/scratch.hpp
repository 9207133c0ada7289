// Temporary device memory for one operation: cuBLAS's workspace, or the partial results of a reduction.
#pragma once

#include <cstdint>

#include "hotloop/tensor.hpp"

namespace hl {

/// Lends a u8 buffer to this thread's operations, so that a training step allocates nothing.
class ScratchScope {
 public:
  explicit ScratchScope(const Tensor& buffer);
  ~ScratchScope();
  ScratchScope(const ScratchScope&) = delete;
  ScratchScope& operator=(const ScratchScope&) = delete;

 private:
  const Tensor* outer_;
};

/// What cuBLAS asks for on Hopper.
constexpr std::int64_t kFullScratchBytes = std::int64_t{32} << 20U;

/// The most that an operation should plan to use.
[[nodiscard]] std::int64_t scratch_limit(Device device);
/// The lent buffer if it is large enough, otherwise new memory. For work on the current stream.
[[nodiscard]] Tensor scratch(std::int64_t bytes, Device device);

}  // namespace hl
