// Softmax and the losses, a row at a time.
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace hl::cpu {
namespace {

/// An exponential costs about this many simple operations.
constexpr i64 kExpCost = 8;

template <class T>
math::SoftmaxSum softmax_sum(const T* logits, i64 width) {
  math::SoftmaxSum row = math::SoftmaxSum::none();
  for (i64 i = 0; i < width; ++i) row.max = math::larger(row.max, math::widen(logits[i]));
  double sum = 0.0;
  for (i64 i = 0; i < width; ++i) sum += std::exp(math::widen(logits[i]) - row.max);
  row.sum = static_cast<float>(sum);
  return row;
}

template <class Loss, class T>
void loss_of_row(const LossJob& job, i64 row) {
  const float* outputs = job.outputs + row * job.width;
  T* gradient = job.gradient == nullptr ? nullptr : static_cast<T*>(job.gradient) + row * job.width;
  if constexpr (Loss::kTakesLabels) {
    const math::i32 label = static_cast<const math::i32*>(job.targets)[row];
    const math::SoftmaxSum sum = softmax_sum(outputs, job.width);
    job.row_losses[row] =
        label >= 0 && label < job.width ? Loss::value(sum, outputs[label]) : math::not_a_number();
    if (gradient == nullptr) return;
    const float scale = 1.0F / static_cast<float>(job.rows);
    for (i64 i = 0; i < job.width; ++i) {
      math::assign(gradient[i], scale * Loss::derivative(sum, outputs[i], i == label));
    }
  } else {
    const float* targets = static_cast<const float*>(job.targets) + row * job.width;
    double sum = 0.0;
    for (i64 i = 0; i < job.width; ++i) sum += Loss::value(outputs[i], targets[i]);
    job.row_losses[row] = static_cast<float>(sum / static_cast<double>(job.width));
    if (gradient == nullptr) return;
    const float scale = 1.0F / static_cast<float>(job.rows * job.width);
    for (i64 i = 0; i < job.width; ++i)
      math::assign(gradient[i], scale * Loss::derivative(outputs[i], targets[i]));
  }
}

}  // namespace

void run(const SoftmaxJob& job) {
  with_float_type(job.dtype, [&]<class T>(T) {
    parallel_rows(job.rows, job.width * kExpCost, [&](i64 row) {
      const T* logits = static_cast<const T*>(job.input) + row * job.width;
      T* output = static_cast<T*>(job.output) + row * job.width;
      const math::SoftmaxSum sum = softmax_sum(logits, job.width);
      for (i64 i = 0; i < job.width; ++i) math::assign(output[i], sum.probability(math::widen(logits[i])));
    });
  });
}

void run(const LossJob& job) {
  with_float_type(job.gradient_type, [&]<class T>(T) {
    std::visit(
        [&]<class Loss>(Loss) {
          parallel_rows(job.rows, job.width * kExpCost, [&](i64 row) { loss_of_row<Loss, T>(job, row); });
        },
        job.loss);
  });
}

}  // namespace hl::cpu
