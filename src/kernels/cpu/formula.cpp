// A formula, a line at a time over a short run of elements, so that each loop is simple enough to vectorize.
#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/parallel.hpp"
#include "kernels/formula/run.hpp"

namespace hl::formula {
namespace {

constexpr i64 kRun = 128;
using Run = std::array<float, kRun>;

bool are_moderate(const Run& angles, i64 count) {
  int large = 0;
  for (i64 i = 0; i < count; ++i)
    large |= static_cast<int>(std::fabs(angles[i]) > math::elementary::kLargestAngle);
  return large == 0;
}

template <math::Step kStep>
void compute(const Run& a, const Run& b, const Run& c, Run& result, i64 count) {
  cpu::vectorized([&a, &b, &c, &result, count] {
    constexpr bool kTakesAngles = kStep == math::Step::Sine || kStep == math::Step::Cosine;
#pragma omp simd
    for (i64 i = 0; i < count; ++i) {
      result[i] = kTakesAngles ? math::elementary::sine(a[i], kStep == math::Step::Cosine)
                               : math::evaluate(kStep, a[i], b[i], c[i]);
    }
    // The C library takes the rare angles that are too large for that.
    if (!kTakesAngles || are_moderate(a, count)) return;
    for (i64 i = 0; i < count; ++i) {
      if (std::fabs(a[i]) > math::elementary::kLargestAngle)
        result[i] = math::evaluate(kStep, a[i], b[i], c[i]);
    }
  });
}

constexpr auto kLoops = []<int... kStep>(std::integer_sequence<int, kStep...>) {
  return std::array{compute<static_cast<math::Step>(kStep)>...};
}(std::make_integer_sequence<int, math::kSteps>());

void load_run(const Operands& operands, int operand, i64 first, i64 count, Run& values) {
  const Operands::Operand& input = operands.at[operand];
  for (i64 done = 0; done < count;) {
    const i64 element = first + done;
    const i64 length =
        std::min(count - done, input.is_packed ? count : operands.extents[0] - element % operands.extents[0]);
    const i64 start = input.is_packed ? element : operands.offset(operand, element, operands.rank);
    if (input.type == Element::F32 && input.strides[0] == 1) {
      // The processor does not foresee reads that take turns among so many operands.
      constexpr i64 kFloatsInCacheLine = 16;
      const float* from = static_cast<const float*>(input.data) + start;
      for (i64 i = 0; i < length; i += kFloatsInCacheLine) __builtin_prefetch(from + 2 * kRun + i);
      std::copy_n(from, length, &values[done]);
    } else {
      for (i64 i = 0; i < length; ++i)
        values[done + i] = load(input.type, input.data, start + i * input.strides[0]);
    }
    done += length;
  }
}

}  // namespace

void run_on_cpu(const Formula& formula, const Operands& operands) {
  cpu::vectorized_for(operands.count, cpu::kGrain, [&](i64 begin, i64 end) {
    std::array<Run, kMaxLines> values;
    for (i64 first = begin; first < end; first += kRun) {
      const i64 count = std::min(kRun, end - first);
      for (int i = 0; i < formula.line_count; ++i) {
        const Line& line = formula.lines[i];
        if (line.kind == Line::Load) {
          load_run(operands, line.from[0], first, count, values[i]);
        } else if (line.kind == Line::Compute) {
          kLoops[static_cast<int>(line.step)](values[line.from[0]], values[line.from[1]],
                                              values[line.from[2]], values[i], count);
        } else if (first == begin) {
          values[i].fill(line.constant);
        }
      }
      for (int i = 0; i < formula.result_count; ++i) {
        const Operands::Operand& result = operands.at[formula.input_count + i];
        const Run& made = values[formula.results[i]];
        for (i64 k = 0; k < count; ++k) store(result.type, result.data, first + k, made[k]);
      }
    }
  });
}

}  // namespace hl::formula
