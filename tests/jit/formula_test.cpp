// The kernels that are generated for runs of elementwise nodes compile for each kind of GPU.
#include <array>

#include "kernels/formula/generated.hpp"
#include "kernels/formula/run.hpp"
#include "kernels/jit/compiler.hpp"
#include "support/expect.hpp"

namespace hl::test {
namespace {

TEST(FormulaKernel, CompilesWithEveryStepAndKindOfOperand) {
  using formula::Line;
  const auto tensor = [](const Shape& shape, DType dtype) {
    return Tensor::zeros(shape, dtype, Device::cpu());
  };
  const std::array tensors{tensor({2, 3, 4}, DType::BF16), tensor({3, 1}, DType::I32),
                           tensor({2, 3, 4}, DType::F32), tensor({2, 3, 4}, DType::BF16)};
  formula::Formula own{.line_count = 0, .input_count = 2, .result_count = 2, .lines{}, .results{}};
  own.add({Line::Load, {}, {0}, 0.0F});
  own.add({Line::Load, {}, {1}, 0.0F});
  math::u8 last = own.results[0] = own.add({Line::Constant, {}, {}, math::infinity()});
  for (int step = 0; step < math::kSteps; ++step)
    last = own.results[1] = own.add({Line::Compute, static_cast<math::Step>(step), {last, 0, 1}, 0.0F});

  const formula::Use use{
      &own, formula::operands_of(std::array{&tensors[0], &tensors[1], &tensors[2], &tensors[3]})};
  const std::string source = program_source(std::array{use, use});
  for (const int architecture : {75, 90, 120})
    EXPECT_FALSE(jit::compile(source, architecture, jit::Math::Exact).empty());
}

}  // namespace
}  // namespace hl::test
