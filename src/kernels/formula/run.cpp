#include "kernels/formula/run.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>

#include "hotloop/error.hpp"
#include "kernels/axes.hpp"
#include "kernels/jit/module.hpp"
#include "kernels/rows/work.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl::formula {
namespace {

/// All that the kernel's source depends on, and much quicker to make.
std::vector<math::u32> signature_of(const Formula& formula, const Operands& operands, Device device) {
  std::vector<math::u32> words(formula.results, formula.results + formula.result_count);
  const auto add = [&](auto... values) { (words.push_back(static_cast<math::u32>(values)), ...); };
  for (const Line& line : std::span(formula.lines, formula.line_count))
    add(line.kind, line.step, line.from[0], line.from[1], line.from[2],
        std::bit_cast<math::u32>(line.constant));
  for (int i = 0; i < formula.input_count + formula.result_count; ++i)
    add(operands.at[i].type, operands.at[i].is_packed);
  add(formula.input_count, formula.result_count, operands.rank, device.index());
  return words;
}

/// False if it cannot be compiled here.
bool launch_generated(const Formula& formula, Operands& operands, Device device) {
  if constexpr (gpu::kCompiled) {
    thread_local std::map<std::vector<math::u32>, std::optional<jit::Kernel>> kept;
    const int architecture = gpu::properties(device).architecture;
    std::vector<math::u32> signature = signature_of(formula, operands, device);
    auto found = kept.find(signature);
    if (found == kept.end()) {
      std::optional<jit::Kernel> made;
      if (jit::compiler_problem(architecture).empty()) {
        made = jit::Kernel(kernel_source(formula, operands), "formula_kernel", {rows::Grid::kThreads}, device,
                           jit::Math::Exact);
      }
      found = kept.emplace(std::move(signature), made).first;
    }
    if (const std::optional<jit::Kernel>& kernel = found->second) {
      void* argument = &operands;
      kernel->launch(math::ceil_div<i64>(operands.count, rows::Grid::kThreads), &argument, architecture >= 90,
                     Stream::current(device));
      return true;
    }
  }
  return false;
}

}  // namespace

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

std::string kernel_source(const Formula& formula, const Operands& operands) {
  std::string body;
  const auto memory = [&](int i) {
    return text("Element(", static_cast<int>(operands.at[i].type), "), operands.at[", i, "].data");
  };
  for (int i = 0; i < formula.line_count; ++i) {
    const Line& line = formula.lines[i];
    const auto [a, b, c] = std::array<int, 3>{line.from[0], line.from[1], line.from[2]};
    body += text("  const float v", i, " = ");
    if (line.kind == Line::Load) {
      body += text("load(", memory(a), ", ",
                   operands.at[a].is_packed ? "element"
                                            : text("operands.offset(", a, ", element, ", operands.rank, ")"),
                   ");\n");
    } else if (line.kind == Line::Constant) {
      body += text("bit_cast<float>(", std::bit_cast<math::u32>(line.constant), "U);\n");
    } else {
      body += text("evaluate(Step(", static_cast<int>(line.step), "), v", a, ", v", b, ", v", c, ");\n");
    }
  }
  for (int i = 0; i < formula.result_count; ++i)
    body +=
        text("  store(", memory(formula.input_count + i), ", element, v", int{formula.results[i]}, ");\n");
  return text(R"(#include "kernels/cuda/overlap.cuh"
#include "kernels/formula/formula.hpp"
using namespace hl::formula;
using namespace hl::math;
extern "C" __global__ void formula_kernel(const __grid_constant__ Operands operands) {
  hl::cuda::wait_for_previous_kernels();
  hl::cuda::let_next_kernel_start();
  const i64 element = i64{blockIdx.x} * blockDim.x + threadIdx.x;
  if (element >= operands.count) return;
)",
              body, "}\n");
}

void run(const Formula& formula, std::span<const Tensor* const> tensors, bool generates) {
  const Tensor& result = *tensors.back();
  if (result.numel() == 0) return;
  Operands operands = operands_of(tensors);
  if (result.device().is_cpu()) return run_on_cpu(formula, operands);
  if (generates && launch_generated(formula, operands, result.device())) return;
  rows::run_on_elements(result, Interpret{formula, operands});
}

void run(math::Step step, std::span<const Tensor* const> tensors) {
  Formula formula{};
  Line line{Line::Compute, step, {}, 0.0F};
  for (u8 i = 0; i < math::operands_of(step); ++i)
    line.from[formula.input_count++] = formula.add({Line::Load, {}, {i}, 0.0F});
  formula.results[formula.result_count++] = formula.add(line);
  run(formula, tensors, /*generates=*/false);
}

}  // namespace hl::formula
