// Elementwise loops, and random numbers.
#include <algorithm>

#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace hl::cpu {
namespace {

/// Where line `line` of the walk starts in an operand. A line runs along the innermost axis.
i64 line_offset(const Walk& walk, const Walk::Operand& operand, i64 line) {
  i64 offset = 0;
  for (int axis = 1; axis < walk.rank; line /= walk.extents[axis++]) {
    offset += line % walk.extents[axis] * operand.strides[axis];
  }
  return offset;
}

/// Works in short runs that are widened into a buffer, so that every loop is simple enough to vectorize.
struct Map {
  static constexpr i64 kRun = 256;

  template <class In>
  static void load(const Walk& walk, const Walk::Operand& operand, i64 line, i64 first, i64 count,
                   math::Wide<In>* values) {
    if (operand.data == nullptr) {
      std::fill_n(values, count, static_cast<math::Wide<In>>(operand.constant));
      return;
    }
    const i64 stride = operand.strides[0];
    const In* from = static_cast<const In*>(operand.data) + line_offset(walk, operand, line) + first * stride;
    for (i64 i = 0; i < count; ++i) values[i] = math::widen(from[i * stride]);
  }

  template <class Out, class In, int kInputs, class Function>
  void run(const Walk& walk, Function function) const {
    vectorized_for(walk.count, kGrain, [&walk, function](i64 begin, i64 end) {
      math::Wide<In> values[kInputs][kRun];
      const i64 stride = walk.output.strides[0];
      while (begin < end) {
        const i64 line = begin / walk.extents[0];
        const i64 first = begin % walk.extents[0];
        const i64 count = std::min({kRun, end - begin, walk.extents[0] - first});
        for (int i = 0; i < kInputs; ++i) load<In>(walk, walk.inputs[i], line, first, count, values[i]);
        Out* to = static_cast<Out*>(walk.output.data) + line_offset(walk, walk.output, line) + first * stride;
        for (i64 i = 0; i < count; ++i) {
          if constexpr (kInputs == 1) {
            math::assign(to[i * stride], function(values[0][i]));
          } else {
            math::assign(to[i * stride], function(values[0][i], values[1][i]));
          }
        }
        begin += count;
      }
    });
  }
};

template <class Activation, class T>
void activation_backward(const ActivationBackwardJob& job, Activation activation) {
  const T* x = static_cast<const T*>(job.input);
  const T* y = static_cast<const T*>(job.output);
  const T* dy = static_cast<const T*>(job.output_gradient);
  T* dx = static_cast<T*>(job.input_gradient);
  vectorized_for(job.rows * job.width, kGrain, [=](i64 begin, i64 end) {
#pragma omp simd
    for (i64 i = begin; i < end; ++i) {
      math::assign(dx[i], math::widen(dy[i]) * activation.derivative(math::widen(x[i]), math::widen(y[i])));
    }
  });
}

}  // namespace

void run(const CopyJob& job) { run_map(job, Map{}); }
void run(const ArithmeticJob& job) { run_map(job, Map{}); }
void run(const ActivateJob& job) { run_map(job, Map{}); }

void run(const ActivationBackwardJob& job) {
  with_float_type(job.dtype, [&]<class T>(T) {
    visit_built_in(job.activation, [&]<class Activation>(Activation activation) {
      activation_backward<Activation, T>(job, activation);
    });
  });
  if (job.column_sums == nullptr) return;
  run(ReduceJob{Reduction::Sum, job.dtype, DType::F32, 1, job.rows, job.width, job.input_gradient,
                job.column_sums});
}

void run(const RandomJob& job) {
  std::visit(
      [&](const auto& distribution) {
        vectorized_for(job.count, kGrain, [&](i64 begin, i64 end) {
          static_assert(kGrain % 4 == 0, "a draw of four values must not straddle two pieces");
          for (i64 i = begin; i < end; i += 4) {
            float values[4];
            distribution.draw(math::philox(job.seed, static_cast<math::u64>(i / 4)), values);
            std::copy_n(values, std::min<i64>(4, end - i), job.output + i);
          }
        });
      },
      job.distribution);
}

}  // namespace hl::cpu
