// The elementwise operations, as walks.
#include <array>
#include <vector>

#include "kernels/axes.hpp"
#include "kernels/custom/custom.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/ops.hpp"

namespace hl::ops {
namespace {

/// Runs `job` over the operands: once, unless there are more axes than a Walk holds.
template <class Job>
void run_walks(Job job, const Tensor& output, const Operand& a, const Operand& b = 0.0) {
  if (output.numel() == 0) return;
  const std::array<const Tensor*, 3> tensors{&output, std::get_if<Tensor>(&a), std::get_if<Tensor>(&b)};
  const std::vector<Axis<3>> axes = merged_axes(tensors);

  Walk& walk = job.walk;
  const std::array<Walk::Operand*, 3> operands{&walk.output, &walk.inputs[0], &walk.inputs[1]};
  if (tensors[1] == nullptr) walk.inputs[0].constant = std::get<double>(a);
  if (tensors[2] == nullptr) walk.inputs[1].constant = std::get<double>(b);
  const std::size_t rank = std::min<std::size_t>(axes.size(), Walk::kMaxRank);
  walk.rank = static_cast<int>(rank);
  walk.count = 1;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    walk.extents[axis] = axes[axis].extent;
    walk.count *= axes[axis].extent;
    for (std::size_t i = 0; i < operands.size(); ++i) operands[i]->strides[axis] = axes[axis].strides[i];
  }

  for (i64 outer = 0; outer < output.numel() / walk.count; ++outer) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (tensors[i] == nullptr) continue;
      i64 offset = 0;
      i64 rest = outer;
      for (std::size_t axis = rank; axis < axes.size(); rest /= axes[axis++].extent) {
        offset += rest % axes[axis].extent * axes[axis].strides[i];
      }
      operands[i]->data = static_cast<char*>(tensors[i]->raw_data()) + offset * size_of(tensors[i]->dtype());
    }
    run_on(output.device(), job);
  }
}

}  // namespace

void copy(const Operand& input, const Tensor& output) {
  const Tensor* tensor = std::get_if<Tensor>(&input);
  run_walks(CopyJob{{}, tensor != nullptr ? tensor->dtype() : output.dtype(), output.dtype()}, output, input);
}

void arithmetic(AnyArithmetic operation, const Operand& a, const Operand& b, const Tensor& output) {
  run_walks(ArithmeticJob{{}, operation, output.dtype()}, output, a, b);
}

void activate(const AnyActivation& activation, const Tensor& input, const Tensor& output) {
  const auto* own = std::get_if<Custom>(&activation);
  if (own == nullptr) return run_walks(ActivateJob{{}, activation, output.dtype()}, output, input);
  if (output.numel() > 0) custom::activate(*own->function, input.contiguous(), output);
}

}  // namespace hl::ops
