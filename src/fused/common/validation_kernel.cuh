// Ends each epoch of a population. A block takes a member: it turns the outputs on its validation rows into
// metrics, keeps its weights if they are the best so far, and decides whether it goes on.
#pragma once

#include "fused/common/batch.cuh"
#include "math/early_stopping.hpp"

namespace hl::fused {

/// Sums over rows.
struct Tally {
  double loss;
  double loss_weight;
  double right;
  double weight;

  HL_DEVICE void add(const Tally& other) {
    *this = {loss + other.loss, loss_weight + other.loss_weight, right + other.right, weight + other.weight};
  }
};

/// 1 for a right answer and 0 for a wrong one, where the loss has such things.
HL_DEVICE float mark(math::BinaryCrossEntropy /*loss*/, float output, float target) {
  return (output > 0.0F) == (target > 0.5F) ? 1.0F : 0.0F;
}
template <class L>
HL_DEVICE float mark(const L& /*loss*/, float /*output*/, float /*target*/) {
  return math::not_a_number();
}

template <class L>
HL_DEVICE Tally tally_row(const L& loss, const Arguments& arguments, const float* outputs, i64 source_row) {
  const auto target = [&](int column) {
    return math::widen(load_target(arguments.targets, source_row, column));
  };
  const float weight = load_row_weight(arguments.row_weights, source_row);
  float terms = 0.0F;
  if constexpr (L::kTakesLabels) {
    const auto label = static_cast<i32>(target(0));
    auto softmax = math::SoftmaxSum::none();
    int guess = 0;
    for (int i = 0; i < kOutputs; ++i) {
      guess = outputs[i] > softmax.max ? i : guess;
      softmax.add({outputs[i]});
    }
    for (int i = 0; i < kOutputs; ++i) terms += loss.term(softmax, outputs[i], i, label);
    return {weight * terms, weight * loss.weight(label), guess == label ? weight : 0.0F, weight};
  } else {
    float right = 0.0F;
    for (int i = 0; i < kOutputs; ++i) {
      terms += loss.value(outputs[i], static_cast<float>(target(i)));
      right += mark(loss, outputs[i], static_cast<float>(target(i)));
    }
    return {weight * terms / kOutputs, weight, weight * right / kOutputs, weight};
  }
}

/// The whole block calls this, and its first thread gets the result.
HL_DEVICE Tally tally_rows(const Arguments& arguments) {
  Tally own{};
#pragma unroll 1
  for (i64 row = threadIdx.x; row < arguments.batching.rows; row += blockDim.x) {
    own.add(tally_row(loss_of(arguments), arguments, arguments.outputs + row * kOutputs,
                      arguments.batching.source_row({}, row)));
  }
  const auto sum = [](double part) { return sum_across_lanes<1, kWarp>(part); };
  own = {sum(own.loss), sum(own.loss_weight), sum(own.right), sum(own.weight)};
  __shared__ Tally of_warp[kValidationWarps];
  if (lane() == 0) of_warp[warp()] = own;
  __syncthreads();
  for (int other = 1; threadIdx.x == 0 && other < kValidationWarps; ++other) own.add(of_warp[other]);
  return own;
}

/// Records the epoch, and says whether it is the best so far.
HL_DEVICE bool record_epoch(MemberStatus& status, const Tally& tally, const PopulationArguments& population) {
  const i64 epoch = status.epochs + 1;
  const auto loss = static_cast<float>(tally.loss_weight == 0.0 ? 0.0 : tally.loss / tally.loss_weight);
  const auto rule = [&] {
    return math::EarlyStopping{population.patience, status.best_epoch, status.best_loss};
  };
  const bool is_best = rule().improves(loss);
  if (status.state.halted != 0 || (is_best && !math::is_finite(loss))) {
    status.outcome = MemberStatus::Diverged;
    return false;
  }
  status.validation_losses[status.epochs % math::StepState::kEpochsKept] = loss;
  status.accuracies[status.epochs % math::StepState::kEpochsKept] =
      static_cast<float>(tally.right / tally.weight);
  status.epochs = epoch;
  if (is_best) {
    status.best_epoch = epoch;
    status.best_loss = loss;
  }
  if (rule().has_run_out(epoch)) status.outcome = MemberStatus::StoppedEarly;
  if (epoch == population.epochs) status.outcome = MemberStatus::Finished;
  return is_best;
}

extern "C" __global__ void __launch_bounds__(kValidationWarps* kWarp)
    fused_validate(const PopulationArguments population) {
  MemberArguments& member = population.members[blockIdx.y];
  if (member.has_ended != 0) return;
  const Tally tally = tally_rows(member.validation);
  bool is_best = false;
  if (threadIdx.x == 0) {
    is_best = record_epoch(*member.status, tally, population);
    member.has_ended = member.status->outcome == MemberStatus::Unfinished ? 0 : 1;
  }
  if (__syncthreads_or(is_best) == 0) return;

  const auto* __restrict__ from = reinterpret_cast<const float4*>(member.validation.weights);
  auto* __restrict__ to = reinterpret_cast<float4*>(member.best_weights);
  const i64 count = member.validation.parameter_count / 4;
#pragma unroll 4
  for (i64 i = threadIdx.x; i < count; i += kValidationWarps * kWarp) to[i] = from[i];
}

}  // namespace hl::fused
