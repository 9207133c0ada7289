// Softmax and the losses. A group of threads reads a row once to find its sum, then again, from the cache, to
// write the probabilities or the gradient.
#include "kernels/cuda/row_group.cuh"

namespace hl::cuda {
namespace {

template <int kPack, class T>
__device__ __forceinline__ math::SoftmaxSum softmax_sum(const RowGroups& groups, const T* logits, i64 width) {
  math::SoftmaxSum sum = math::SoftmaxSum::none();
  groups.for_columns<kPack>(
      width, [&](i64 at) { return load_pack<kPack>(logits + at); },
      [&](const Pack<T, kPack>& pack, i64 /*at*/) {
        float values[kPack];
        for (int j = 0; j < kPack; ++j) values[j] = math::widen(pack.at[j]);
        sum.add(values);
      });
  return groups.combine(sum);
}

/// Writes `function(element, column)` for each element of a row.
template <int kPack, class In, class Out, class Function>
__device__ __forceinline__ void map_row(const RowGroups& groups, const In* from, Out* to, i64 width, Function function) {
  groups.for_columns<kPack>(
      width, [&](i64 at) { return load_pack<kPack>(from + at); },
      [&](const Pack<In, kPack>& pack, i64 at) {
        Pack<Out, kPack> result;
        for (int j = 0; j < kPack; ++j) math::assign(result.at[j], function(math::widen(pack.at[j]), at + j));
        store_pack(to + at, result);
      });
}

template <class T, int kPack>
__global__ void __launch_bounds__(kThreads) softmax_kernel(SoftmaxJob job, RowGroups groups) {
  begin_kernel();
  const i64 width = groups.row() < job.rows ? job.width : 0;
  const T* logits = static_cast<const T*>(job.input) + groups.row() * width;
  const math::SoftmaxSum sum = softmax_sum<kPack>(groups, logits, width);
  map_row<kPack>(groups, logits, static_cast<T*>(job.output) + groups.row() * width, width,
                 [&](float logit, i64 /*column*/) { return sum.probability(logit); });
}

/// A LossJob for one loss, with its gradient's type and scale settled.
template <class T>
struct LossRows {
  i64 width;
  float scale;
  const float* outputs;
  const void* targets;
  float* row_losses;
  T* gradient;
};

template <class Loss, class T, int kPack>
__global__ void __launch_bounds__(kThreads) label_loss_kernel(LossRows<T> job, RowGroups groups) {
  begin_kernel();
  const i64 row = groups.row();
  const i64 width = row < groups.rows ? job.width : 0;
  const float* logits = job.outputs + row * width;
  const math::i32 label = row < groups.rows ? static_cast<const math::i32*>(job.targets)[row] : 0;
  const math::SoftmaxSum sum = softmax_sum<kPack>(groups, logits, width);
  if (job.gradient != nullptr) {
    map_row<kPack>(groups, logits, job.gradient + row * width, width,
                   [&](float logit, i64 column) { return job.scale * Loss::derivative(sum, logit, column == label); });
  }
  if (row < groups.rows && groups.lane() == 0) {
    job.row_losses[row] = label >= 0 && label < width ? Loss::value(sum, logits[label]) : math::not_a_number();
  }
}

template <class Loss, class T, int kPack>
__global__ void __launch_bounds__(kThreads) pointwise_loss_kernel(LossRows<T> job, RowGroups groups) {
  struct Loaded {
    Pack<float, kPack> outputs, targets;
  };
  begin_kernel();
  const i64 row = groups.row();
  const i64 first = row * job.width;
  math::Sum<float> sum = math::Sum<float>::none();
  groups.for_columns<kPack>(
      row < groups.rows ? job.width : 0,
      [&](i64 at) {
        return Loaded{load_pack<kPack>(job.outputs + first + at),
                      load_pack<kPack>(static_cast<const float*>(job.targets) + first + at)};
      },
      [&](const Loaded& in, i64 at) {
        Pack<T, kPack> gradient;
        for (int j = 0; j < kPack; ++j) {
          sum.total += Loss::value(in.outputs.at[j], in.targets.at[j]);
          math::assign(gradient.at[j], job.scale * Loss::derivative(in.outputs.at[j], in.targets.at[j]));
        }
        if (job.gradient != nullptr) store_pack(job.gradient + first + at, gradient);
      });
  sum = groups.combine(sum);
  if (row < groups.rows && groups.lane() == 0) job.row_losses[row] = sum.total / static_cast<float>(job.width);
}

template <class T>
void softmax(const SoftmaxJob& job, const Stream& stream) {
  const bool packed = job.width % kFullPack<T> == 0 && is_aligned(job.input, 16) && is_aligned(job.output, 16);
  with_pack<kFullPack<T>>(packed, [&](auto pack) {
    const RowGroups groups = RowGroups::plan(job.rows, job.width / pack);
    launch(softmax_kernel<T, decltype(pack)::value>, groups.blocks(), stream, job, groups);
  });
}

template <class Loss, class T>
void loss(const LossJob& job, const Stream& stream) {
  const i64 terms = Loss::kTakesLabels ? job.rows : job.rows * job.width;
  const LossRows<T> rows{job.width,      1.0F / static_cast<float>(terms), job.outputs, job.targets,
                         job.row_losses, static_cast<T*>(job.gradient)};
  const bool packed = job.width % kFullPack<float> == 0 && is_aligned(job.outputs, 16) &&
                      is_aligned(job.targets, 16) && is_aligned(job.gradient, 16);
  with_pack<kFullPack<float>>(packed, [&](auto pack) {
    const RowGroups groups = RowGroups::plan(job.rows, job.width / pack);
    if constexpr (Loss::kTakesLabels) {
      launch(label_loss_kernel<Loss, T, decltype(pack)::value>, groups.blocks(), stream, rows, groups);
    } else {
      launch(pointwise_loss_kernel<Loss, T, decltype(pack)::value>, groups.blocks(), stream, rows, groups);
    }
  });
}

}  // namespace

void run(const SoftmaxJob& job, const Stream& stream) {
  with_float_type(job.dtype, [&]<class T>(T) { softmax<T>(job, stream); });
}

void run(const LossJob& job, const Stream& stream) {
  with_float_type(job.gradient_type, [&]<class T>(T) {
    std::visit([&]<class Loss>(Loss) { loss<Loss, T>(job, stream); }, job.loss);
  });
}

}  // namespace hl::cuda
