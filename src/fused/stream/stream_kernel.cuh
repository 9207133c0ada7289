// The stream schedule, for a large batch through a narrow network.
//
// Each block keeps all the weights in shared memory and takes rows a few hundred at a time until none are
// left. A warp carries its own rows through the layers in registers: values [rows, inputs] times weights
// transposed come out in the layout that the next layer reads. Weight gradients sum over rows, so for them
// the warps share their values through shared memory, and each keeps the sums of a few tiles in registers for
// the whole batch. stream_update.cuh then adds up the blocks.
#pragma once

#include "fused/common/parameters.cuh"
#include "fused/common/tile_loss.cuh"
#include "fused/stream/parts.cuh"

namespace hl::fused {

class StreamPass {
 public:
  HL_DEVICE explicit StreamPass(const Arguments& arguments)
      : arguments_(arguments), batch_(arguments), loss_(arguments, batch_) {}

  template <bool kTrains>
  HL_DEVICE void run() {
    constexpr int kRowCount = kStream.rows();
    const i64 stride = i64{gridDim.x} * kRowCount;
    const int own = warp() * kStack * kTile;
    Incoming incoming;
    if constexpr (kIsStaged) wait_for_previous_kernel();
    incoming.request(arguments_, batch_, i64{blockIdx.x} * kRowCount + own);
    wait_for_previous_kernel();
    let_next_kernel_start();
    load_weights();

    [[maybe_unused]] Gradients<kTrains ? 0 : kLayers> gradients{};
#pragma unroll 1
    for (i64 first = i64{blockIdx.x} * kRowCount; first < batch_.rows(); first += stride) {
      first_row_ = first + own;
      const Values<0> inputs = incoming.values(arguments_);
      if constexpr (kTrains)
        loss_.request_targets(first_row_, [&](int s, int half) { return incoming.source_row(s, half); });
      incoming.request(arguments_, batch_, first_row_ + stride);
      if constexpr (kTrains) {
        train<0>(inputs, gradients);
      } else {
        predict<0>(inputs);
      }
    }
    if constexpr (kTrains) {
      constexpr i64 kMatrixTiles = kNetwork.matrix_tiles();
      gradients.store(static_cast<StoredSums*>(arguments_.workspace) + blockIdx.x * kMatrixTiles);
      report_loss(arguments_, loss_.terms(), loss_.total_weight());
    }
  }

 private:
  HL_DEVICE void load_weights() const {
    constexpr int kMatrixTiles = kNetwork.matrix_tiles();
    for (int tile = warp(); tile < kMatrixTiles; tile += kStream.warps) {
      const int at = tile * kTileBytes;
      start_copies(shared_memory() + at, static_cast<const char*>(arguments_.packed) + at, kTileBytes);
    }
    close_copy_group();
    wait_for_copies<0>();
    __syncthreads();
    // Rearrange each tile in place, from a lane's four words together to four quarters.
    static_for<0, kLayers>([&]<int kLayer>(Index<kLayer>) {
      constexpr int kCount = kNetwork.packed_start(kLayer + 1) - kNetwork.packed_start(kLayer);
      constexpr int kColumns = kNetwork.columns(kLayer);
      for (int tile = warp(); tile < kCount; tile += kStream.warps) {
        const SharedTile place = weight_tile<kLayer>(0, tile);
        const Tile words = place.as<Tile>()[lane()];
        __syncwarp();
        if (tile % kColumns != 0) {
          place.store(words);
        } else if (lane() % 4 < 2) {
          for (int half = 0; half < 2; ++half)
            place.as<Tile>()[4 * half + lane_row() / 2].at[2 * (lane() % 4) + lane_row() % 2] =
                words.at[half];
        }
      }
    });
    __syncthreads();
  }

  /// One tile of a layer's outputs, before the activation.
  template <int kLayer>
  HL_DEVICE static void multiply(const Values<kLayer>& inputs, int tile, TileSums (&sums)[kStack]) {
    const StripSums* biases = weight_tile<kLayer>(tile, 0).template as<StripSums>() + lane() % 4;
    for (TileSums& own : sums) own = {{biases[0], biases[4]}};
#pragma unroll
    for (int k = 0; k < Values<kLayer>::kTiles; ++k) {
      const Tile weights = weight_tile<kLayer>(tile, 1 + k).template load<Operand::Second>();
      for (int s = 0; s < kStack; ++s) sums[s].add_product(inputs.at[k][s], weights);
    }
  }

  template <int kLayer>
  HL_DEVICE Values<kLayer + 1> hidden_layer(const Values<kLayer>& inputs) const {
    const auto activation = function_of<kLayer>(arguments_);
    Values<kLayer + 1> outputs;
#pragma unroll
    for (int tile = 0; tile < Values<kLayer + 1>::kTiles; ++tile) {
      TileSums sums[kStack];
      multiply(inputs, tile, sums);
      for (int s = 0; s < kStack; ++s) {
        TileSums slopes;
        for (int i = 0; i < 8; ++i) {
          const float value = activation.value(sums[s][i]);
          slopes[i] = activation.derivative(sums[s][i], value);
          sums[s][i] = value;
        }
        if constexpr (kStream.trains && !decltype(activation)::kDerivativeFromOutput)
          own_slopes<kLayer + 1>(tile, s) = slopes.rounded();
        outputs.at[tile][s] = sums[s].rounded();
      }
    }
    return outputs;
  }

  template <int kLayer>
  HL_DEVICE void predict(const Values<kLayer>& inputs) const {
    if constexpr (kLayer + 1 < kLayers) {
      predict(hidden_layer(inputs));
    } else {
#pragma unroll
      for (int tile = 0; tile < kOutputTiles; ++tile) {
        TileSums sums[kStack];
        multiply(inputs, tile, sums);
#pragma unroll
        for (int s = 0; s < kStack; ++s) {
          for (int i = 0; i < 8; ++i) {
            const i64 row = first_row_ + s * kTile + TileSums::row(i);
            if (is_output_column(tile, i) && row < batch_.rows())
              arguments_.outputs[row * kOutputs + output_at(tile, i)] =
                  last_activation(arguments_).value(sums[s][i]);
          }
        }
      }
    }
  }

  template <int kBuffer, int kLevel>
  HL_DEVICE static void share(const Values<kLevel>& values) {
#pragma unroll
    for (int tile = 0; tile < Values<kLevel>::kTiles; ++tile) {
      for (int s = 0; s < kStack; ++s)
        block_rows<kBuffer>(tile, warp() * kStack + s).store(values.at[tile][s]);
    }
  }

  /// Goes up through this layer and those after it, and back down. Returns the delta of the layer's input.
  template <int kLayer>
  HL_DEVICE Values<kLayer> train(const Values<kLayer>& inputs, Gradients<kLayer>& gradients) {
    if constexpr (kLayer == 0) __syncthreads();  // Other warps may still be reading the last rows.
    share<kLayer>(inputs);
    Values<kLayer + 1> delta;
    if constexpr (kLayer + 1 < kLayers) {
      delta = train(hidden_layer(inputs), gradients.later);
    } else {
      TileLoss<kStack>::Outputs outputs;
#pragma unroll
      for (int tile = 0; tile < kOutputTiles; ++tile) multiply(inputs, tile, outputs[tile]);
      loss_.differentiate(outputs);
#pragma unroll
      for (int tile = 0; tile < kOutputTiles; ++tile) {
        for (int s = 0; s < kStack; ++s) delta.at[tile][s] = outputs[tile][s].rounded();
      }
    }
    share<kLayer + 2>(delta);
    Values<kLayer> result{};
    if constexpr (kLayer >= kFirstTransposed) result = input_delta<kLayer>(delta);
    __syncthreads();
    gradients.accumulate();
    return result;
  }

  /// That of level 0 goes to the input stage instead.
  template <int kLayer>
  HL_DEVICE Values<kLayer> input_delta(const Values<kLayer + 1>& delta) const {
    Values<kLayer> result{};
    __syncwarp();
#pragma unroll
    for (int tile = 0; tile < Values<kLayer>::kTiles; ++tile) {
      TileSums sums[kStack]{};
#pragma unroll
      for (int k = 0; k < Values<kLayer + 1>::kTiles; ++k) {
        const Tile weights = weight_tile<kLayer>(k, 1 + tile).template load_transposed<Operand::Second>();
        for (int s = 0; s < kStack; ++s) sums[s].add_product(delta.at[k][s], weights);
      }
      for (int s = 0; s < kStack; ++s) {
        if constexpr (kLayer > 0) {
          result.at[tile][s] = back_through<kLayer>(function_of<kLayer - 1>(arguments_), tile, s, sums[s]);
        } else {
          for (int half = 0; half < 2; ++half)
            StageMemory(arguments_)
                .store(tile, first_row_ + s * kTile + half * kStripRows, batch_.rows(),
                       transposed(sums[s].rounded().rows(half)));
        }
      }
    }
    return result;
  }

  const Arguments& arguments_;
  Batch batch_;
  i64 first_row_ = 0;  ///< Of those that this warp is working on.
  TileLoss<kStack> loss_;
};

extern "C" __global__ void __launch_bounds__(kStream.warps* kWarp, kStream.blocks_per_multiprocessor)
    fused_stream(const __grid_constant__ Arguments arguments) {
  __builtin_assume(threadIdx.x < kStream.warps * kWarp);
  StreamPass(arguments).run<kStream.trains>();
}

}  // namespace hl::fused
