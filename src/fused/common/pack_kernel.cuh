// The kernel that opens every run of steps, and every prediction. It packs the weights, which the user or
// another executor may have changed, and notes the position that the run's steps count from. A warp takes a
// tile.
#pragma once

#include "fused/common/parameters.cuh"

namespace hl::fused {

extern "C" __global__ void __launch_bounds__(kTileWarps* kWarp)
    fused_pack(const __grid_constant__ Launch launch) {
  const auto [arguments, sits_out] = assignment_of(launch);
  if (sits_out) return;
  wait_for_previous_kernel();
  let_next_kernel_start();
  const ParameterTile tile = ParameterTile::at(blockIdx.x * kTileWarps + warp());
  if (tile.exists()) tile.pack(arguments.packed, tile.load(arguments.weights), /*with_transpose=*/true);
  if (blockIdx.x == 0 && threadIdx.x < math::StepState::kSignals) arguments.state->signals[threadIdx.x] = 0;
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    const math::Position& now = arguments.state->position;
    arguments.state->origin = {load_fresh(&now.step), load_fresh(&now.epoch), load_fresh(&now.batch)};
    arguments.state->origin_passes = load_fresh(&arguments.state->passes);
  }
}

}  // namespace hl::fused
