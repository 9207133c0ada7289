// The stream schedule, for a large batch.
//
// Each block takes rows a hundred or more at a time until none are left. A warp carries its own rows through
// the layers in registers: values [rows, inputs] times weights transposed come out in the layout that the
// next layer reads. The weights' gradient is made in parts, which update_kernel.cuh adds up.
//
// The program includes by_warps.cuh, by_groups.cuh or by_chunks.cuh first, for its class of Products:
//   run(arguments, turns, carry)        brings the weights, and has the warps that take rows call `carry`;
//   forward(inputs, epilogue)           passes a layer's inputs on for the gradient, and makes its sums;
//   backward(delta, inputs, epilogue)   passes its delta on likewise, and makes that of its inputs;
//   room_for_outputs, room_for_delta    give somewhere to `set` those tiles, and then to get their `values`;
//   keep_slopes(tile, s, slopes)        keeps those of an activation.
// They call `epilogue(tile, s, sums)`, where `s` is the level in a warp's stack. On the way back a fourth
// argument is that tile of the slopes, or else of the inputs.
#pragma once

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
    const Turns turns{arguments_.slab_first + i64{blockIdx.x} * kRowCount, i64{gridDim.x} * kRowCount,
                      math::smaller(arguments_.slab_end, batch_.rows())};
    const int own = warp() * kStack * kTile;
    Incoming incoming;
    if (warp() < kStream.warps) incoming.find(arguments_, batch_, turns.first + own);
    if constexpr (kIsStaged) wait_for_previous_kernel();
    if (warp() < kStream.warps) incoming.load(arguments_, batch_, turns.first + own);
    wait_for_previous_kernel();
    let_next_kernel_start();

    if (warp() >= kStream.warps) report_loss(arguments_, 0.0F, 0.0F);
    products_.run(arguments_, turns, [&]() HL_INLINE {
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
  HL_DEVICE Values<kLayer + 1> hidden_layer(const Values<kLayer>& inputs) {
    const auto activation = function_of<kLayer>(arguments_);
    auto outputs = products_.room_for_outputs<kLayer>();
    products_.forward(inputs, [&](int tile, int s, const TileSums& sums) {
      outputs.set(tile, s, activated(activation, sums, [&](const Tile& slopes) {
                    if constexpr (kStream.trains) products_.keep_slopes<kLayer + 1>(tile, s, slopes);
                  }));
    });
    return outputs.values();
  }

  template <int kLayer>
  HL_DEVICE void predict(const Values<kLayer>& inputs) {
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
    if constexpr (kLayer > 0) {
      const auto activation = function_of<kLayer - 1>(arguments_);
      auto result = products_.room_for_delta<kLayer>();
      products_.backward(delta, inputs, [&](int tile, int s, const TileSums& sums, const Tile& kept) {
        result.set(tile, s, back_through(activation, kept, sums));
      });
      return result.values();
    } else {
      products_.backward(delta, inputs, [&](int tile, int s, const TileSums& sums, const Tile& /*kept*/) {
        for (int half = 0; half < 2; ++half)
          StageMemory(arguments_)
              .store(tile, first_row_ + s * kTile + half * kStripRows, batch_.rows(),
                     transposed(sums.rounded().rows(half)));
      });
      return {};
    }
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
