// The last kernel of the stream schedule. A block takes one tile of parameters: its warps add up the parts of
// the gradient in a fixed order, and the first applies the optimizer. The last block counts the step.
#pragma once

#include "fused/common/update.cuh"

namespace hl::fused {

constexpr int kGatherWarps = kStream.gather_warps();

extern "C" __global__ void __launch_bounds__(kGatherWarps* kWarp, 1)
    fused_stream_update(const __grid_constant__ Arguments arguments, Rule rule, Schedule schedule) {
  constexpr i64 kMatrixTiles = kNetwork.matrix_tiles();
  let_next_kernel_start();
  if (blockIdx.x == kMatrixTiles) {
    if (warp() == 0) record_pass(arguments, /*updates=*/!kKeepsGradients);
    return;
  }
  const ParameterTile tile = ParameterTile::at(blockIdx.x);
  TileSink<kKeepsGradients> update(arguments, tile, warp() == 0);
  const math::Rates rates =
      !kKeepsGradients && update.active() ? rates_of(arguments, rule, schedule, tile.group()) : math::Rates{};
  wait_for_previous_kernel();

  const bool halted = load_fresh(&arguments.state->halted) != 0;
  const StoredSums* partials = static_cast<const StoredSums*>(arguments.workspace) + blockIdx.x;
  TileSums gradient{};
#pragma unroll 8
  for (int part = warp(); part < arguments.parts; part += kGatherWarps)
    gradient.add(partials[part * kMatrixTiles].fresh());
  __shared__ StoredSums of_warp[kGatherWarps];
  of_warp[warp()].store(gradient);
  __syncthreads();

  if (halted || !update.active()) return;
  for (int other = 1; other < kGatherWarps; ++other) gradient.add(of_warp[other].load());
  update.apply(arguments, rule, rates, gradient, weight_correction(arguments),
               /*with_transpose=*/!kStream.holds_weights);
}

}  // namespace hl::fused
