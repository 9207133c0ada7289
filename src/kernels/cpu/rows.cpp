// Softmax and the losses, a row at a time.
#include <algorithm>

#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace hl::cpu {
namespace {

/// Calls `take_sum(row, sum)`, and if that gives true, `take(row, column, probability)` along the row. Rows
/// are often shorter than a vector, so one loop makes the exponentials of several.
template <class T, class TakeSum, class Take>
void for_softmax_rows(const T* logits, i64 rows, i64 width, TakeSum take_sum, Take take) {
  constexpr i64 kMostKept = 2048;
  const i64 kept = std::min(width, kMostKept);  // Columns after those are worked out twice.
  vectorized_for(rows, kMostKept / kept, [=](i64 begin, i64 end) {
    const auto logit = [&](i64 row, i64 column) { return math::widen(logits[row * width + column]); };
    float maxima[kMostKept];
    float powers[kMostKept];
    for (i64 row = begin; row < end; ++row) {
      float max = math::SoftmaxSum::none().max;
      for (i64 i = 0; i < width; ++i) max = math::larger(max, logit(row, i));
      for (i64 i = 0; i < kept; ++i) powers[(row - begin) * kept + i] = logit(row, i) - max;
      maxima[row - begin] = max;
    }
    for (i64 i = 0; i < (end - begin) * kept; ++i) powers[i] = math::exponential(powers[i]);
    for (i64 row = begin; row < end; ++row) {
      const float* own = powers + (row - begin) * kept;
      const float max = maxima[row - begin];
      double total = 0.0;
      for (i64 i = 0; i < kept; ++i) total += own[i];
      for (i64 i = kept; i < width; ++i) total += math::exponential(logit(row, i) - max);
      const math::SoftmaxSum sum{max, static_cast<float>(total)};
      if (!take_sum(row, sum)) continue;
      for (i64 i = 0; i < kept; ++i) take(row, i, own[i] * math::reciprocal(sum.sum));
      for (i64 i = kept; i < width; ++i) take(row, i, sum.probability(logit(row, i)));
    }
  });
}

template <class T>
void run_loss(const LossJob job, math::CrossEntropy loss, T* gradient) {
  const auto* labels = static_cast<const math::i32*>(job.targets);
  const float scale = math::gradient_scale(loss, job.rows, job.width);
  for_softmax_rows(
      job.outputs, job.rows, job.width,
      [=](i64 row, math::SoftmaxSum sum) {
        const bool is_known = labels[row] >= 0 && labels[row] < job.width;
        job.row_losses[row] = is_known
                                  ? math::CrossEntropy::value(sum, job.outputs[row * job.width + labels[row]])
                                  : math::not_a_number();
        return gradient != nullptr;
      },
      [=](i64 row, i64 column, float probability) {
        math::assign(gradient[row * job.width + column],
                     scale * (probability - static_cast<float>(column == labels[row])));
      });
}

template <class T>
void run_loss(const LossJob job, math::MSE loss, T* gradient) {
  const auto* targets = static_cast<const float*>(job.targets);
  const float scale = math::gradient_scale(loss, job.rows, job.width);
  constexpr i64 kElementCost = 8;
  parallel_rows(job.rows, kElementCost * job.width, [=](i64 row) {
    const i64 end = (row + 1) * job.width;
    double sum = 0.0;
    for (i64 at = row * job.width; at < end; ++at) sum += math::MSE::value(job.outputs[at], targets[at]);
    job.row_losses[row] = static_cast<float>(sum / static_cast<double>(job.width));
    if (gradient == nullptr) return;
    for (i64 at = row * job.width; at < end; ++at)
      math::assign(gradient[at], scale * math::MSE::derivative(job.outputs[at], targets[at]));
  });
}

}  // namespace

void run(const SoftmaxJob& job) {
  with_float_type(job.dtype, [&]<class T>(T) {
    for_softmax_rows(
        static_cast<const T*>(job.input), job.rows, job.width,
        [](i64 /*row*/, math::SoftmaxSum /*sum*/) { return true; },
        [output = static_cast<T*>(job.output), width = job.width](i64 row, i64 column, float probability) {
          math::assign(output[row * width + column], probability);
        });
  });
}

void run(const LossJob& job) {
  with_float_type(job.gradient_type, [&]<class T>(T) {
    std::visit([&](auto loss) { run_loss(job, loss, static_cast<T*>(job.gradient)); }, job.loss);
  });
}

}  // namespace hl::cpu
