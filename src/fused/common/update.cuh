// What becomes of one tile's gradient: the optimizer applies it, or it is added to a flat buffer.
#pragma once

#include "fused/common/parameters.cuh"

namespace hl::fused {

constexpr int kSlots = Rule::kSlots + (kAverages ? 1 : 0);

/// The optimizer's step on one parameter, whose numbers `slot(s)` refers to.
template <class Slot>
HL_DEVICE void update_parameter(const Rule& rule, const math::Rates& rates, float gradient, float& weight,
                                Slot slot) {
  float own[Rule::kSlots];
  for (int s = 0; s < Rule::kSlots; ++s) own[s] = slot(s);
  rule.update(rates, gradient, weight, own);
  for (int s = 0; s < Rule::kSlots; ++s) slot(s) = own[s];
  if constexpr (kAverages) slot(kSlots - 1) = math::moved_average(rates, slot(kSlots - 1), weight);
}

/// A group's rates in this launch's step.
HL_DEVICE math::Rates rates_of(const Arguments& arguments, const Rule& rule, const Schedule& schedule,
                               int number) {
  const math::Timetable& timetable = arguments.state->timetable;
  const math::Group& group = arguments.state->groups[number];
  const i64 step = load_fresh(&arguments.state->origin.step) + arguments.step;
  const math::Timetable times{load_fresh(&timetable.start), load_fresh(&timetable.steps),
                              load_fresh(&timetable.warmup), load_fresh(&timetable.average_rate)};
  math::Rates rates = math::rates_at(step, times, math::rate_factor(step, times, schedule),
                                     {load_fresh(&group.lr), load_fresh(&group.weight_decay)}, rule);
  compute_now(rates.step_size);
  compute_now(rates.decay);
  compute_now(rates.extra);
  return rates;
}

/// Of a number from each of kTileWarps warps. The whole block calls this, once.
HL_DEVICE double sum_across_block(double own) {
  __shared__ double of_warp[kTileWarps];
  if (lane() == 0) of_warp[warp()] = own;
  __syncthreads();
  double sum = 0.0;
  for (const double part : of_warp) sum += part;
  return sum;
}

/// The whole block calls this.
HL_DEVICE float squared_gradient_length(const Arguments& arguments) {
  constexpr int kCount = kNetwork.lengths();
  constexpr int kShare = ceil_div(kCount, kTileWarps);
  const int first = warp() * kShare;
  return static_cast<float>(
      sum_across_block(sum_of_reports(arguments.lengths + first, math::smaller(kShare, kCount - first))));
}

/// The optimizer's step on one tile. Constructing it sends for the weights and slots, which a kernel does
/// before it waits for the one that makes the gradient.
class TileUpdate {
 public:
  /// With `owned` false, or for a tile that does not learn, it does nothing.
  HL_DEVICE TileUpdate(const Arguments& arguments, const ParameterTile& tile, bool owned)
      : tile_(tile), active_(owned && tile.learns()) {
    if (!active_) return;
    weights_ = tile.load_unarranged(arguments.weights);
    for (int s = 0; s < kSlots; ++s)
      slots_[s] = tile.load_unarranged(arguments.slots + s * arguments.parameter_count);
  }

  [[nodiscard]] HL_DEVICE bool active() const { return active_; }

  HL_DEVICE void apply(const Arguments& arguments, const Rule& rule, const math::Rates& rates,
                       const TileSums& gradient, float scale, bool with_transpose) {
    const TileSums own = tile_.unarranged(gradient);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      update_parameter(rule, rates, scale * own[i], weights_[i],
                       [&](int s) -> float& { return slots_[s][i]; });
    }
    tile_.pack(arguments.packed, tile_.arranged(weights_), with_transpose);
    tile_.store_unarranged(arguments.weights, weights_);
    for (int s = 0; s < kSlots; ++s)
      tile_.store_unarranged(arguments.slots + s * arguments.parameter_count, slots_[s]);
  }

 private:
  ParameterTile tile_;
  bool active_;
  TileSums weights_{};
  TileSums slots_[kSlots]{};
};

/// The same interface, for a program that keeps its gradients. It also notes each tile's squared length.
class TileGradient {
 public:
  HL_DEVICE TileGradient(const Arguments& arguments, const ParameterTile& tile, bool owned)
      : tile_(tile), active_(owned && tile.learns()) {
    if (active_) sums_ = tile.load(arguments.gradients);
  }

  [[nodiscard]] HL_DEVICE bool active() const { return active_; }

  HL_DEVICE void apply(const Arguments& arguments, const Rule& /*rule*/, const math::Rates& /*rates*/,
                       const TileSums& gradient, float scale, bool /*with_transpose*/) {
#pragma unroll
    for (int i = 0; i < 8; ++i) sums_[i] += scale * gradient[i];
    tile_.store(arguments.gradients, sums_);
    const float length = tile_.squared_length(sums_);
    if (lane() == 0) arguments.lengths[tile_.number()] = length;
  }

 private:
  ParameterTile tile_;
  bool active_;
  TileSums sums_{};
};

/// One of the two, for the kernel that follows the pass.
template <bool kKeeps>
using TileSink = Either<kKeeps, TileGradient, TileUpdate>;

}  // namespace hl::fused
