// The end of a step. One block adds up the loss, or the gradient's length, and does the bookkeeping, while
// others add up a gradient that came in parts; then one launch updates the parameters.
#include "kernels/cuda/partial_sums.cuh"
#include "kernels/cuda/row_group.cuh"
#include "kernels/cuda/update.cuh"

namespace hl::cuda {
namespace {

template <class Recorder>
__global__ void __launch_bounds__(kThreads)
    record_kernel(Recorder recorder, const float* terms, const float* row_weights, i64 rows,
                  PartialGradients gradients) {
  static_assert(kThreads == 1 << 8);
  const RowGroups block{1, 8};
  begin_kernel();
  if (blockIdx.x > 0) return add_parts(gradients, blockIdx.x - 1);
  math::Sum<double> sum = math::Sum<double>::none();
  const i64 packed = rows / 4 * 4;
  block.for_columns<4>(
      packed, [&](i64 row) { return load_pack<4>(terms + row); },
      [&](const Pack<float, 4>& some, i64 /*row*/) {
        for (const float term : some.at) sum.total += term;
      });
  if (packed + threadIdx.x < rows) sum.total += terms[packed + threadIdx.x];
  sum = block.combine(sum);
  math::Sum<double> weight{-1.0};
  if (row_weights != nullptr) {
    weight = math::Sum<double>::none();
    for (i64 row = threadIdx.x; row < rows; row += kThreads) weight.total += row_weights[row];
    __syncthreads();  // The second combination uses the same shared memory.
    weight = block.combine(weight);
  }
  if (threadIdx.x == 0) recorder.finish(sum.total, weight.total);
}

template <class Rule>
__global__ void __launch_bounds__(kThreads) update_kernel(Rule rule, rows::FlatParameters flat) {
  update_pack(rule, flat);
}

}  // namespace

void run(const RecordJob& job, const Stream& stream) {
  with_recorder(job, [&]<class Recorder>(const Recorder& recorder) {
    launch(record_kernel<Recorder>, 1 + job.gradients.count / kSummedTogether, stream, recorder, job.terms,
           job.row_weights, job.count, job.gradients);
  });
}

void run(const UpdateJob& job, const Stream& stream) {
  visit_built_in(job.rule, [&]<class Rule>(const Rule& rule) {
    launch(update_kernel<Rule>, math::ceil_div<i64>(job.flat.count, i64{kThreads} * kFullPack<float>), stream,
           rule, job.flat);
  });
}

}  // namespace hl::cuda
