// Runs a formula on tensors.
#pragma once

#include <span>

#include "hotloop/tensor.hpp"
#include "kernels/formula/formula.hpp"

namespace hl::formula {

/// `tensors` are the formula's operands. The results have one shape, to which the inputs broadcast. If it
/// `generates`, a GPU gets a kernel of the formula's own, which takes a moment to compile, where NVRTC is
/// there.
void run(const Formula& formula, std::span<const Tensor* const> tensors, bool generates);
/// One step, on its operands and then its result.
void run(math::Step step, std::span<const Tensor* const> tensors);

[[nodiscard]] Operands operands_of(std::span<const Tensor* const> tensors);
void run_on_cpu(const Formula& formula, const Operands& operands);

}  // namespace hl::formula
