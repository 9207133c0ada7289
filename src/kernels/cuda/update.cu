// The end of a step. One block adds up the loss and does the bookkeeping; then one launch updates all the
// model's parameters, reading and writing each number once.
#include "kernels/cuda/row_group.cuh"

namespace hl::cuda {
namespace {

template <class Recorder>
__global__ void __launch_bounds__(kThreads)
    record_kernel(Recorder recorder, const float* row_losses, const float* row_weights, i64 rows) {
  static_assert(kThreads == 1 << 8);
  const RowGroups block{1, 8};
  begin_kernel();
  math::Sum<double> sum = math::Sum<double>::none();
  const i64 packed = rows / 4 * 4;
  block.for_columns<4>(
      packed, [&](i64 row) { return load_pack<4>(row_losses + row); },
      [&](const Pack<float, 4>& losses, i64 /*row*/) {
        for (const float loss : losses.at) sum.total += loss;
      });
  if (packed + threadIdx.x < rows) sum.total += row_losses[packed + threadIdx.x];
  sum = block.combine(sum);
  math::Sum<double> weight{-1.0};
  if (row_weights != nullptr) {
    weight = math::Sum<double>::none();
    for (i64 row = threadIdx.x; row < rows; row += kThreads) weight.total += row_weights[row];
    __syncthreads();  // The second combination uses the same shared memory.
    weight = block.combine(weight);
  }
  if (threadIdx.x == 0) recorder.record(sum.total, weight.total);
}

struct UpdateBuffers {
  i64 count;
  const float* gradients;
  float* weights;
  float* slots;
  i64 slot_stride;
  float* average;
  math::Bf16* rounded;
};

template <class Rule>
__global__ void __launch_bounds__(kThreads)
    update_kernel(Rule rule, const math::StepState* state, UpdateBuffers flat) {
  constexpr int kPack = kFullPack<float>;
  const i64 first = (i64{blockIdx.x} * kThreads + threadIdx.x) * kPack;
  // In this order, so that a kernel which starts beside this one knows that all earlier ones have ended.
  wait_for_previous_kernels();
  let_next_kernel_start();
  if (first >= flat.count) return;

  const bool healthy = state->fault == math::Fault::None;
  const math::Rates rates = state->rates;
  Pack<float, kPack> gradients{};
  if (first + kPack <= flat.count) {
    gradients = load_pack<kPack>(flat.gradients + first);
  } else {
    for (int j = 0; j < kPack; ++j)
      gradients.at[j] = first + j < flat.count ? flat.gradients[first + j] : 0.0F;
  }
  Pack<float, kPack> weights = load_pack<kPack>(flat.weights + first);
  Pack<float, kPack> slots[Rule::kSlots];
  for (int s = 0; s < Rule::kSlots; ++s)
    slots[s] = load_pack<kPack>(flat.slots + s * flat.slot_stride + first);

  // A faulty step stores what it loaded. Returning early would make the loads wait for the state.
  Pack<math::Bf16, kPack> rounded;
  for (int j = 0; j < kPack; ++j) {
    float own[Rule::kSlots];
    for (int s = 0; s < Rule::kSlots; ++s) own[s] = slots[s].at[j];
    if (healthy) rule.update(rates, rates.gradient_scale * gradients.at[j], weights.at[j], own);
    for (int s = 0; s < Rule::kSlots; ++s) slots[s].at[j] = own[s];
    math::assign(rounded.at[j], weights.at[j]);
  }

  store_pack(flat.weights + first, weights);
  for (int s = 0; s < Rule::kSlots; ++s) store_pack(flat.slots + s * flat.slot_stride + first, slots[s]);
  if (flat.rounded != nullptr) store_pack(flat.rounded + first, rounded);
  if (flat.average == nullptr || !healthy) return;
  Pack<float, kPack> average = load_pack<kPack>(flat.average + first);
  for (int j = 0; j < kPack; ++j) average.at[j] = math::moved_average(rates, average.at[j], weights.at[j]);
  store_pack(flat.average + first, average);
}

}  // namespace

void run(const RecordJob& job, const Stream& stream) {
  with_recorder(job, [&]<class Recorder>(const Recorder& recorder) {
    launch(record_kernel<Recorder>, 1, stream, recorder, job.row_losses, job.row_weights, job.rows);
  });
}

void run(const UpdateJob& job, const Stream& stream) {
  std::visit(
      [&]<class Rule>(const Rule& rule) {
        launch(update_kernel<Rule>, math::ceil_div<i64>(job.count, i64{kThreads} * kFullPack<float>), stream,
               rule, job.state,
               UpdateBuffers{job.count, job.gradients, job.weights, job.slots, job.slot_stride, job.average,
                             job.rounded});
      },
      job.rule);
}

}  // namespace hl::cuda
