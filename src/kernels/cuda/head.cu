// A model's last layer, its loss and the way back to the layer before, in one kernel.
//
// With a handful of outputs these are four launches that each do next to nothing.
// Here a group of threads holds a row of the hidden layer, a pack each, and the weights below those packs. It
// sums each output across the group, and every thread then knows enough to finish its own pack of the delta.
#include "kernels/cuda/row_group.cuh"

namespace hl::cuda {
namespace {

using math::Bf16;
constexpr int kPack = kFullPack<Bf16>;

/// Replaces the outputs by their delta, and returns the row's loss.
template <class Loss, int kOutputs>
__device__ __forceinline__ float differentiate(const Head& head, math::i32 label,
                                               const float (&targets)[kOutputs], float (&outputs)[kOutputs]) {
  float loss = 0.0F;
  if constexpr (Loss::kTakesLabels) {
    math::SoftmaxSum sum = math::SoftmaxSum::none();
    for (int o = 0; o < kOutputs; ++o) outputs[o] = o < head.outputs ? outputs[o] : -math::infinity();
    sum.add(outputs);
    float label_logit = math::not_a_number();
    for (int o = 0; o < kOutputs; ++o) {
      if (o == label && o < head.outputs) label_logit = outputs[o];
      outputs[o] = Loss::derivative(sum, outputs[o], o == label);
    }
    loss = Loss::value(sum, label_logit);
  } else {
    for (int o = 0; o < kOutputs && o < head.outputs; ++o) {
      loss += Loss::value(outputs[o], targets[o]) / static_cast<float>(head.outputs);
      outputs[o] = Loss::derivative(outputs[o], targets[o]);
    }
  }
  return loss;
}

template <class Loss, class Activation, int kOutputs>
__global__ void __launch_bounds__(kThreads) head_kernel(Head head, RowGroups groups, float scale) {
  static_assert(Activation::kDerivativeFromOutput);
  const bool real = groups.row() < groups.rows;
  const i64 row = real ? groups.row() : 0;
  const int column = groups.lane() * kPack;
  const bool inside = column < head.width;
  begin_kernel();

  Pack<Bf16, kPack> hidden{};
  Pack<Bf16, kPack> weights[kOutputs]{};
  float outputs[kOutputs]{};
  float targets[kOutputs]{};
  const math::i32 label = Loss::kTakesLabels ? static_cast<const math::i32*>(head.targets)[row] : 0;
  if (inside) hidden = load_pack<kPack>(head.hidden + row * head.width + column);
#pragma unroll
  for (int o = 0; o < kOutputs; ++o) {
    if (o >= head.outputs) continue;
    if (inside) weights[o] = load_pack<kPack>(head.weights + i64{o} * head.width + column);
    if (head.bias != nullptr && column == 0) outputs[o] = head.bias[o];
    if (!Loss::kTakesLabels) targets[o] = static_cast<const float*>(head.targets)[row * head.outputs + o];
  }

  for (int o = 0; o < kOutputs; ++o) {
    for (int j = 0; j < kPack; ++j) outputs[o] += math::widen(hidden.at[j]) * math::widen(weights[o].at[j]);
  }
  for (int mask = 1; mask < groups.lanes(); mask *= 2) {
    for (float& output : outputs) output += exchange(output, mask);
  }
  const float loss = differentiate<Loss>(head, label, targets, outputs);
  if (!real) return;

  float sums[kPack]{};
#pragma unroll
  for (int o = 0; o < kOutputs; ++o) {
    if (o >= head.outputs) continue;
    Bf16 delta;
    math::assign(delta, scale * outputs[o]);
    if (column == 0) head.output_delta[row * head.outputs + o] = delta;
    for (int j = 0; j < kPack; ++j) sums[j] += math::widen(delta) * math::widen(weights[o].at[j]);
  }
  for (int j = 0; j < kPack; ++j) {
    const float value = math::widen(hidden.at[j]);
    math::assign(hidden.at[j], sums[j] * Activation::derivative(value, value));
  }
  if (inside) store_pack(head.hidden_delta + row * head.width + column, hidden);
  if (column == 0) head.row_losses[row] = loss;
}

template <class Loss, class Activation>
void launch_head(const Head& head, const Stream& stream) {
  static_assert(Head::kWidest == kWarp * kPack && Head::kWidthStep == kPack);
  RowGroups groups{head.rows, 0};
  while (groups.lanes() * kPack < head.width) ++groups.lane_bits;
  const float scale = 1.0F / static_cast<float>(Loss::kTakesLabels ? head.rows : head.rows * head.outputs);
  launch(head.outputs <= 4 ? head_kernel<Loss, Activation, 4>
                           : head_kernel<Loss, Activation, Head::kMostOutputs>,
         groups.blocks(), stream, head, groups, scale);
}

}  // namespace

void run(const HeadJob& job, const Stream& stream) {
  std::visit([&]<class Loss, class Activation>(
                 Loss, Activation) { launch_head<Loss, Activation>(job.head, stream); },
             job.loss, job.activation);
}

}  // namespace hl::cuda
