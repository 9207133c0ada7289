// Softmax and the losses. A group of threads takes a row.
#include "kernels/cuda/row_group.cuh"

namespace hl::cuda {
namespace {

struct Largest {
  float value;
  __device__ static Largest combine(Largest a, Largest b) { return {fmaxf(a.value, b.value)}; }
};

/// A row of logits and its softmax sum. A thread keeps its first kInFlight packs in registers, so only a row
/// too long for that is read twice.
template <class T, int kPack>
class Logits {
 public:
  __device__ __forceinline__ Logits(const RowGroups& groups, const T* row, i64 width)
      : row_(row), width_(width), first_(groups.lane() * kPack), stride_(kPack << groups.lane_bits) {
    for (i64 at = first_ + turn(); at < width_; at += turn()) {
      load(at);
      sum_.add(held_);
    }
    load(first_);
    sum_.add(held_);
    // Agreeing on the maximum first leaves one exponential, where combining whole sums takes one a round.
    const float max = groups.combine(Largest{sum_.max}).value;
    sum_ = {max, groups.combine(math::Sum<float>{sum_.sum * math::exponential(sum_.max - max)}).total};
  }

  [[nodiscard]] __device__ const math::SoftmaxSum& sum() const { return sum_; }

  /// Writes `function(logit, whether its column is the marked one)` for the whole row.
  template <class Out, class Function>
  __device__ __forceinline__ void write(Out* to, i64 marked, Function function) {
    for (i64 at = first_; at < width_; at += turn()) {
      if (at != first_) load(at);
      const int left = columns_left(at);
      const int mark = marked >= at && marked < at + left ? static_cast<int>(marked - at) : -1;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        Pack<Out, kPack> result;
        for (int j = 0; j < kPack; ++j)
          math::assign(result.at[j], function(held_[i * kPack + j], mark - i * stride_ == j));
        if (i * stride_ < left) store_pack(to + at + i * stride_, result);
      }
    }
  }

 private:
  __device__ static T never() {
    if constexpr (std::is_same_v<T, float>) {
      return -math::infinity();
    } else {
      return {0xFF80};
    }
  }
  /// The columns that the group covers at once.
  [[nodiscard]] __device__ int turn() const { return kInFlight * stride_; }
  [[nodiscard]] __device__ int columns_left(i64 at) const {
    return static_cast<int>(math::smaller<i64>(width_ - at, turn()));
  }

  /// Past the row's end it holds logits whose probability is 0.
  __device__ __forceinline__ void load(i64 at) {
    const int left = columns_left(at);
    Pack<T, kPack> packs[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      for (T& logit : packs[i].at) logit = never();
      if (i * stride_ < left) packs[i] = load_pack<kPack>(row_ + at + i * stride_);
    }
    for (int i = 0; i < kInFlight * kPack; ++i) held_[i] = math::widen(packs[i / kPack].at[i % kPack]);
  }

  const T* row_;
  i64 width_;
  int first_;
  int stride_;
  float held_[kInFlight * kPack];
  math::SoftmaxSum sum_ = math::SoftmaxSum::none();
};

template <class T, int kPack>
__global__ void __launch_bounds__(kThreads) softmax_kernel(SoftmaxJob job, RowGroups groups) {
  begin_kernel();
  const i64 width = groups.row() < job.rows ? job.width : 0;
  Logits<T, kPack> logits(groups, static_cast<const T*>(job.input) + groups.row() * width, width);
  logits.write(static_cast<T*>(job.output) + groups.row() * width, -1,
               [&](float logit, bool /*marked*/) { return logits.sum().probability(logit); });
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

/// A block loads nothing while it computes, so others must be there to keep the memory busy.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
constexpr int kResidentBlocks = 5;
#else
constexpr int kResidentBlocks = 4;
#endif

template <class Loss, class T, int kPack>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    label_loss_kernel(LossRows<T> job, RowGroups groups) {
  begin_kernel();
  const i64 row = groups.row();
  const i64 width = row < groups.rows ? job.width : 0;
  const float* outputs = job.outputs + row * width;
  const math::i32 label = row < groups.rows ? static_cast<const math::i32*>(job.targets)[row] : 0;
  Logits<float, kPack> logits(groups, outputs, width);
  // Asked for now, so that it arrives while the gradient is written.
  const float label_logit =
      groups.lane() == 0 && label >= 0 && label < width ? outputs[label] : math::not_a_number();
  if (job.gradient != nullptr) {
    logits.write(job.gradient + row * width, label, [&](float logit, bool is_label) {
      return job.scale * Loss::derivative(logits.sum(), logit, is_label);
    });
  }
  if (row < groups.rows && groups.lane() == 0) job.row_losses[row] = Loss::value(logits.sum(), label_logit);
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
  if (row < groups.rows && groups.lane() == 0)
    job.row_losses[row] = sum.total / static_cast<float>(job.width);
}

template <class T>
void softmax(const SoftmaxJob& job, const Stream& stream) {
  const bool packed =
      job.width % kFullPack<T> == 0 && is_aligned(job.input, 16) && is_aligned(job.output, 16);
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
