// The body of the kernel that updates all of a model's parameters in one launch, reading and writing each
// number once. A warp takes one block of the flat buffers.
#pragma once

#include "kernels/cuda/overlap.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/rows/update.hpp"

namespace hl::cuda {

template <class Rule>
__device__ __forceinline__ void update_pack(const Rule& rule, const rows::FlatParameters& flat) {
  using math::Treatment;
  constexpr int kPack = kFullPack<float>;
  const math::i64 first = (math::i64{blockIdx.x} * blockDim.x + threadIdx.x) * kPack;
  // The treatments never change, so they need not wait.
  const Treatment treatment = first < flat.count ? flat.treatment(first / Treatment::kBlock) : Treatment{};
  // In this order, so that a kernel which starts beside this one knows that all earlier ones have ended.
  wait_for_previous_kernels();
  let_next_kernel_start();
  if (treatment.kind == Treatment::None) return;

  const bool healthy = flat.state->fault == math::Fault::None;
  const math::Rates rates = flat.state->rates[treatment.group];
  const float scale = flat.state->gradient_scale;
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

  // What does not change is stored as it was loaded. Returning early would make the loads wait for the state.
  const bool follows = healthy && treatment.kind == Treatment::Elementwise;
  const bool commits = healthy && treatment.kind == Treatment::Tracked && !flat.collected;
  Pack<math::Bf16, kPack> rounded;
  for (int j = 0; j < kPack; ++j) {
    float own[Rule::kSlots];
    for (int s = 0; s < Rule::kSlots; ++s) own[s] = slots[s].at[j];
    const bool rests = treatment.is_sparse && gradients.at[j] == 0.0F;
    if (follows && !rests) rule.update(rates, scale * gradients.at[j], weights.at[j], own);
    if (commits) weights.at[j] = gradients.at[j];
    for (int s = 0; s < Rule::kSlots; ++s) slots[s].at[j] = own[s];
    math::assign(rounded.at[j], weights.at[j]);
  }

  store_pack(flat.weights + first, weights);
  for (int s = 0; s < Rule::kSlots; ++s) store_pack(flat.slots + s * flat.slot_stride + first, slots[s]);
  if (flat.rounded != nullptr) store_pack(flat.rounded + first, rounded);
  if (flat.collected) store_pack(flat.gradients + first, Pack<float, kPack>{});
  if (flat.average == nullptr || !follows) return;
  Pack<float, kPack> average = load_pack<kPack>(flat.average + first);
  for (int j = 0; j < kPack; ++j) average.at[j] = math::moved_average(rates, average.at[j], weights.at[j]);
  store_pack(flat.average + first, average);
}

}  // namespace hl::cuda
