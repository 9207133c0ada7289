// The stream schedule, for a large batch through a narrow network.
//
// Each block keeps all the weights in shared memory and takes rows a few hundred at a time until none are
// left. A warp carries its own rows through the layers in registers: values [rows, inputs] times weights
// transposed come out in the layout that the next layer reads. Weight gradients sum over rows, so for them
// the warps share their values through shared memory, and each keeps the sums of a few tiles in registers for
// the whole batch. update_kernel.cuh then adds up the blocks.
//
// The program includes by_warps.cuh or by_groups.cuh first, for its class of Products:
//   run(turns, sums, carry)     has the warps that take rows call `carry`, and stores the block's gradient;
//   forward(inputs, epilogue)   shares a layer's inputs, and makes its sums;
//   backward(delta, epilogue)   shares its delta for the gradient, and makes that of its inputs.
// The last two call `epilogue(tile, level in the stack, sums)` on what they make.
#pragma once

#include "fused/common/parameters.cuh"
#include "fused/common/tile_loss.cuh"
#include "fused/stream/activation.cuh"
#include "fused/stream/incoming.cuh"

namespace hl::fused {

class StreamPass {
 public:
  HL_DEVICE explicit StreamPass(const Arguments& arguments)
      : arguments_(arguments), batch_(arguments), loss_(arguments, batch_) {}

  HL_DEVICE void run() {
    constexpr int kRowCount = kStream.rows();
    constexpr i64 kMatrixTiles = kNetwork.matrix_tiles();
    const Turns turns{i64{blockIdx.x} * kRowCount, i64{gridDim.x} * kRowCount, batch_.rows()};
    const int own = warp() * kStack * kTile;
    Incoming incoming;
    if (warp() < kStream.warps) incoming.find(arguments_, batch_, turns.first + own);
    if constexpr (kIsStaged) wait_for_previous_kernel();
    if (warp() < kStream.warps) incoming.load(arguments_, batch_, turns.first + own);
    wait_for_previous_kernel();
    let_next_kernel_start();
    load_parameters(static_cast<const Tile*>(arguments_.packed));

    if (warp() >= kStream.warps) report_loss(arguments_, 0.0F, 0.0F);
    products_.run(turns, static_cast<StoredSums*>(arguments_.workspace) + blockIdx.x * kMatrixTiles, [&] {
#pragma unroll 1
      for (i64 first = turns.first; turns.exists(first); first += turns.stride) {
        first_row_ = first + own;
        const i64 next_row = first_row_ + turns.stride;
        if constexpr (kStream.trains)
          loss_.request_targets(first_row_, [&](int s, int half) { return incoming.source_row(s, half); });
        incoming.find(arguments_, batch_, next_row);
        const Values<0> inputs = incoming.values(arguments_);
        if constexpr (Incoming::kLoadsAhead) incoming.load(arguments_, batch_, next_row);
        if constexpr (kStream.trains) {
          train<0>(inputs);
        } else {
          predict<0>(inputs);
        }
        if constexpr (!Incoming::kLoadsAhead) incoming.load(arguments_, batch_, next_row);
      }
      if constexpr (kStream.trains) report_loss(arguments_, loss_.terms(), loss_.total_weight());
    });
  }

 private:
  template <int kLayer>
  HL_DEVICE Values<kLayer + 1> hidden_layer(const Values<kLayer>& inputs) const {
    const auto activation = function_of<kLayer>(arguments_);
    Values<kLayer + 1> outputs;
    products_.forward(inputs, [&](int tile, int s, const TileSums& sums) {
      outputs.at[tile][s] = activated<kLayer + 1>(activation, tile, s, sums);
    });
    return outputs;
  }

  template <int kLayer>
  HL_DEVICE void predict(const Values<kLayer>& inputs) const {
    if constexpr (kLayer + 1 < kLayers) {
      predict(hidden_layer(inputs));
    } else {
      products_.forward(inputs, [&](int tile, int s, const TileSums& sums) {
        for (int i = 0; i < 8; ++i) {
          const i64 row = first_row_ + s * kTile + TileSums::row(i);
          if (is_output_column(tile, i) && row < batch_.rows())
            arguments_.outputs[row * kOutputs + output_at(tile, i)] =
                last_activation(arguments_).value(sums[i]);
        }
      });
    }
  }

  /// Goes up through this layer and those after it, and back down. Returns the delta of the layer's input,
  /// but that of level 0 goes to the input stage.
  template <int kLayer>
  HL_DEVICE Values<kLayer> train(const Values<kLayer>& inputs) {
    Values<kLayer + 1> delta;
    if constexpr (kLayer + 1 < kLayers) {
      delta = train(hidden_layer(inputs));
    } else {
      TileLoss<kStack>::Outputs outputs;
      products_.forward(inputs, [&](int tile, int s, const TileSums& sums) { outputs[tile][s] = sums; });
      loss_.differentiate(outputs);
#pragma unroll
      for (int tile = 0; tile < kOutputTiles; ++tile) {
        for (int s = 0; s < kStack; ++s) delta.at[tile][s] = outputs[tile][s].rounded();
      }
    }
    Values<kLayer> result{};
    products_.backward<kLayer>(delta, [&](int tile, int s, const TileSums& sums) {
      if constexpr (kLayer > 0) {
        result.at[tile][s] = back_through(function_of<kLayer - 1>(arguments_), inputs, tile, s, sums);
      } else {
        for (int half = 0; half < 2; ++half)
          StageMemory(arguments_)
              .store(tile, first_row_ + s * kTile + half * kStripRows, batch_.rows(),
                     transposed(sums.rounded().rows(half)));
      }
    });
    return result;
  }

  const Arguments& arguments_;
  Batch batch_;
  Products products_;
  i64 first_row_ = 0;  ///< Of those that this warp is working on.
  TileLoss<kStack> loss_;
};

extern "C" __global__ void __launch_bounds__(kBlockWarps* kWarp, kStream.blocks_per_multiprocessor)
    fused_stream(const __grid_constant__ Arguments arguments) {
  __builtin_assume(threadIdx.x < kBlockWarps * kWarp);
  StreamPass(arguments).run();
}

}  // namespace hl::fused
