// The backward pass of an activation. Its result is the output gradient of the Linear before it, whose bias
// gradient is that matrix's column sums, so the pass runs as the source of a column reduction.
#include "kernels/cuda/reduce_columns.cuh"

namespace hl::cuda {
namespace {

template <class Activation, class T, int kPack>
struct InputGradients {
  Activation activation;
  const T* input;
  const T* output;
  const T* output_gradient;
  T* input_gradient;

  /// The compiler drops the load of whichever of x and y the derivative does not use.
  struct Loaded {
    Pack<T, kPack> x, y, dy;
  };

  [[nodiscard]] __device__ Loaded load(i64 offset) const {
    return {load_pack<kPack>(input + offset), load_pack<kPack>(output + offset),
            load_pack<kPack>(output_gradient + offset)};
  }

  __device__ void add(const Loaded& in, i64 offset, math::i32 row, math::Sum<float> (&sums)[kPack]) const {
    Pack<T, kPack> dx;
    for (int j = 0; j < kPack; ++j) {
      const float slope = activation.derivative(math::widen(in.x.at[j]), math::widen(in.y.at[j]));
      math::assign(dx.at[j], math::widen(in.dy.at[j]) * slope);
      sums[j].add(math::widen(dx.at[j]), row);
    }
    store_pack(input_gradient + offset, dx);
  }
};

template <class Activation, class T>
void activation_backward(const ActivationBackwardJob& job, Activation activation, const Stream& stream) {
  const bool packed = job.width % kFullPack<T> == 0 && is_aligned(job.input, 16) &&
                      is_aligned(job.output, 16) && is_aligned(job.output_gradient, 16) &&
                      is_aligned(job.input_gradient, 16);
  with_pack<kFullPack<T>>(packed, [&](auto pack) {
    constexpr int kPack = decltype(pack)::value;
    reduce_columns<kPack, math::Sum<float>>(
        ReduceJob{Reduction::Sum, job.dtype, DType::F32, 1, job.rows, job.width, nullptr, job.column_sums},
        InputGradients<Activation, T, kPack>{
            activation, static_cast<const T*>(job.input), static_cast<const T*>(job.output),
            static_cast<const T*>(job.output_gradient), static_cast<T*>(job.input_gradient)},
        stream);
  });
}

}  // namespace

void run(const ActivationBackwardJob& job, const Stream& stream) {
  with_float_type(job.dtype, [&]<class T>(T) {
    visit_built_in(job.activation, [&]<class Activation>(Activation activation) {
      activation_backward<Activation, T>(job, activation, stream);
    });
  });
}

}  // namespace hl::cuda
