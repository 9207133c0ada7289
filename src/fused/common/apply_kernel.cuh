// The third kernel of a step that clips. The one before has left the whole gradient, and the squared length
// of each tile. Every block adds those up in the same order; then each warp applies the optimizer to one
// tile, and clears its gradient. The first thread counts the update.
#pragma once

#include "fused/common/update.cuh"

namespace hl::fused {

extern "C" __global__ void __launch_bounds__(kTileWarps* kWarp)
    fused_apply(const __grid_constant__ Launch launch, Rule rule, Schedule schedule) {
  const auto [arguments, sits_out] = assignment_of(launch);
  if (sits_out) return;
  let_next_kernel_start();
  math::StepState& state = *arguments.state;
  const bool counts = blockIdx.x == 0 && threadIdx.x == 0;
  const math::Position at = counts ? position_of(arguments) : math::Position{};
  const ParameterTile tile = ParameterTile::at(blockIdx.x * kTileWarps + warp());
  TileUpdate update(arguments, tile, /*owned=*/true);
  const math::Rates rates =
      update.active() ? rates_of(arguments, rule, schedule, tile.group()) : math::Rates{};
  wait_for_previous_kernel();

  const bool halted = load_fresh(&state.halted) != 0;
  const double loss_sum = counts ? load_fresh(&state.loss_sum) : 0.0;
  const double epoch_loss_sum = counts ? load_fresh(&state.epoch_loss_sum) : 0.0;
  const TileSums gradient = update.active() ? tile.load(arguments.gradients) : TileSums{};
  const float squares = squared_gradient_length(arguments);
  if (halted) return;
  if (squares != squares) {
    if (counts) state.raise(math::Fault::NonFiniteGradient);
    return;
  }
  if (update.active()) {
    update.apply(arguments, rule, rates, gradient, math::clip_factor(arguments.clip_norm, sqrtf(squares)),
                 /*with_transpose=*/true);
    tile.store(arguments.gradients, TileSums{});
  }
  if (counts) state.count_update(arguments.batching, at, loss_sum, epoch_loss_sum);
}

}  // namespace hl::fused
