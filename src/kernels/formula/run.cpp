#include "kernels/formula/run.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "kernels/axes.hpp"
#include "kernels/formula/generated.hpp"
#include "kernels/rows/work.hpp"
#include "tensor/text.hpp"

namespace hl::formula {

Operands operands_of(std::span<const Tensor* const> tensors) {
  // The shape is that of the first.
  std::array<const Tensor*, 1 + kMaxOperands> all{tensors.back()};
  std::ranges::copy(tensors, all.begin() + 1);
  const auto axes = ops::merged_axes(all);
  if (std::ssize(axes) > kMaxRank) throw ShapeError(text("broadcasting over more than ", kMaxRank, " axes"));

  Operands operands{
      .rank = static_cast<int>(axes.size()), .count = tensors.back()->numel(), .extents{}, .at{}};
  for (std::size_t axis = 0; axis < axes.size(); ++axis) operands.extents[axis] = axes[axis].extent;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    Operands::Operand& own = operands.at[i];
    own = {tensors[i]->raw_data(), static_cast<Element>(tensors[i]->dtype()), true, {}};
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      own.strides[axis] = axes[axis].strides[1 + i];
      own.is_packed = own.is_packed && own.strides[axis] == axes[axis].strides[0];
    }
  }
  return operands;
}

void run(const Formula& formula, std::span<const Tensor* const> tensors, bool generates) {
  const Tensor& result = *tensors.back();
  if (result.numel() == 0) return;
  const Operands operands = operands_of(tensors);
  if (result.device().is_cpu()) return run_on_cpu(formula, operands);
  if (generates && launch({&formula, operands}, result.device())) return;
  rows::run_on_elements(result, Interpret{formula, operands});
}

void run(math::Step step, std::span<const Tensor* const> tensors) {
  Formula formula{};
  Line line{Line::Compute, step, {}, 0.0F};
  for (int i = 0; i < math::operands_of(step); ++i)
    line.from[formula.input_count++] = formula.add({Line::Load, {}, {static_cast<u8>(i)}, 0.0F});
  formula.results[formula.result_count++] = formula.add(line);
  run(formula, tensors, /*generates=*/false);
}

}  // namespace hl::formula
