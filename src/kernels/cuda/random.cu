// Random numbers. Element i depends on the seed and i alone; a thread draws four neighbours at a time.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pack.cuh"

namespace hl::cuda {
namespace {

template <class Distribution>
__global__ void __launch_bounds__(kThreads)
    random_kernel(Distribution distribution, math::u64 seed, i64 count, float* output, bool aligned) {
  begin_kernel();
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) {
    const i64 draw = (i64{blockIdx.x} * kInFlight + i) * kThreads + threadIdx.x;
    Pack<float, 4> values;
    distribution.draw(math::philox(seed, static_cast<math::u64>(draw)), values.at);
    if (aligned && 4 * draw + 4 <= count) {
      store_pack(output + 4 * draw, values);
      continue;
    }
    for (int j = 0; j < 4; ++j) {
      if (4 * draw + j < count) output[4 * draw + j] = values.at[j];
    }
  }
}

}  // namespace

void run(const RandomJob& job, const Stream& stream) {
  std::visit(
      [&]<class Distribution>(const Distribution& distribution) {
        launch(random_kernel<Distribution>, math::ceil_div<i64>(job.count, i64{4} * kInFlight * kThreads),
               stream, distribution, job.seed, job.count, job.output, is_aligned(job.output, 16));
      },
      job.distribution);
}

}  // namespace hl::cuda
