// The stream schedule, for a large batch through a narrow network.
//
// Each block keeps all the weights in shared memory and takes rows a few hundred at a time until none are
// left. A warp carries its own rows through the layers in registers: values [rows, inputs] times weights
// transposed come out in the layout that the next layer reads. Weight gradients sum over rows, so for them
// the warps share their values through shared memory, and each keeps the sums of a few tiles in registers for
// the whole batch. stream_update.cuh then adds up the blocks.
#pragma once

#include "kernels/fused/parameters.cuh"
#include "kernels/fused/stream_parts.cuh"

namespace hl::fused {

class StreamPass {
 public:
  HL_DEVICE explicit StreamPass(const Arguments& arguments) : arguments_(arguments), batch_(arguments) {}

  template <bool kTrains>
  HL_DEVICE void run() {
    constexpr int kRowCount = kStream.rows();
    const i64 stride = i64{gridDim.x} * kRowCount;
    const int own = warp() * kStack * kTile;
    Incoming incoming;
    incoming.request(arguments_, batch_, i64{blockIdx.x} * kRowCount + own);
    wait_for_previous_kernel();
    let_next_kernel_start();
    load_weights();

    [[maybe_unused]] Gradients<kTrains ? 0 : kLayers> gradients{};
#pragma unroll 1
    for (i64 first = i64{blockIdx.x} * kRowCount; first < batch_.rows(); first += stride) {
      first_row_ = first + own;
      const Values<0> inputs = incoming.values(arguments_);
      if constexpr (kTrains) request_targets(incoming);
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
      report_loss(arguments_, loss_terms_, total_weight_);
    }
  }

 private:
  static constexpr int kOutputTiles = kNetwork.tiles(kLayers);
  using OutputSums = TileSums[kOutputTiles][kStack];

  HL_DEVICE static int feature_of(int tile, int i) { return tile * kTile + TileSums::column(i); }
  /// False at compile time for elements that are padding in every lane.
  HL_DEVICE static bool is_feature(int tile, int i) {
    return tile * kTile + 8 * (i / 4) < kOutputs && feature_of(tile, i) < kOutputs;
  }
  [[nodiscard]] HL_DEVICE i64 row_of(int s, int i) const { return first_row_ + s * kTile + TileSums::row(i); }
  [[nodiscard]] HL_DEVICE bool is_output(int tile, int s, int i) const {
    return is_feature(tile, i) && row_of(s, i) < batch_.rows();
  }

  struct NoActivation {
    HL_DEVICE static float value(float x) { return x; }
    HL_DEVICE static float derivative(float /*x*/, float /*y*/) { return 1.0F; }
  };
  template <int kOp = kLayers - 1>
  [[nodiscard]] HL_DEVICE auto last_activation() const {
    if constexpr (kOp < kNetwork.op_count) {
      return function_of<kOp>(arguments_);
    } else {
      return NoActivation{};
    }
  }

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
            if (is_output(tile, s, i))
              arguments_.outputs[row_of(s, i) * kOutputs + feature_of(tile, i)] =
                  last_activation().value(sums[s][i]);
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
      OutputSums outputs;
#pragma unroll
      for (int tile = 0; tile < kOutputTiles; ++tile) multiply(inputs, tile, outputs[tile]);
      differentiate_loss(loss_of(arguments_), outputs);
#pragma unroll
      for (int tile = 0; tile < kOutputTiles; ++tile) {
        for (int s = 0; s < kStack; ++s) delta.at[tile][s] = outputs[tile][s].rounded();
      }
    }
    share<kLayer + 2>(delta);
    Values<kLayer> result{};
    if constexpr (kLayer > 0) result = input_delta<kLayer>(delta);
    __syncthreads();
    gradients.accumulate();
    return result;
  }

  template <int kLayer>
  HL_DEVICE Values<kLayer> input_delta(const Values<kLayer + 1>& delta) const {
    Values<kLayer> result;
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
        result.at[tile][s] = back_through<kLayer>(function_of<kLayer - 1>(arguments_), tile, s, sums[s]);
      }
    }
    return result;
  }

  HL_DEVICE void request_targets(const Incoming& incoming) {
#pragma unroll
    for (int s = 0; s < kStack; ++s) {
      const i64 rows[2] = {incoming.source_row(s, 0), incoming.source_row(s, 1)};
      for (int half = 0; half < 2; ++half)
        row_weights_[s][half] = load_row_weight(arguments_.row_weights, rows[half]);
#pragma unroll
      for (int tile = 0; tile < kTargetTiles; ++tile) {
        for (int i = 0; i < 8; ++i) {
          const int column = Loss::kTakesLabels ? 0 : is_feature(tile, i) ? feature_of(tile, i) : kOutputs;
          targets_[tile][s][i] = load_target(arguments_.targets, rows[i % 4 / 2], column);
        }
      }
    }
  }

  /// Counts one element's part in the loss, and gives its delta, which is zero for padding.
  HL_DEVICE float account(int tile, int s, int i, float term, float slope, float class_weight) {
    const bool real = is_output(tile, s, i);
    const float weight = row_weights_[s][i % 4 / 2];
    loss_terms_ += real ? weight * term : 0.0F;
    total_weight_ += real && feature_of(tile, i) == 0 ? weight * class_weight : 0.0F;
    return real ? batch_.gradient_scale() * weight * slope : 0.0F;
  }

  /// Replaces the outputs by their delta.
  template <class L>
    requires(!L::kTakesLabels)
  HL_DEVICE void differentiate_loss(const L& loss, OutputSums& outputs) {
    const auto activation = last_activation();
#pragma unroll
    for (int tile = 0; tile < kOutputTiles; ++tile) {
      for (int s = 0; s < kStack; ++s) {
        for (int i = 0; i < 8; ++i) {
          float& sum = outputs[tile][s][i];
          const float output = activation.value(sum);
          const auto target = static_cast<float>(math::widen(targets_[tile][s][i]));
          sum = account(tile, s, i, loss.value(output, target),
                        loss.derivative(output, target) * activation.derivative(sum, output), 1.0F);
        }
      }
    }
  }

  template <class L>
    requires(L::kTakesLabels)
  HL_DEVICE void differentiate_loss(const L& loss, OutputSums& outputs) {
#pragma unroll
    for (int number = 0; number < 2 * kStack; ++number) {
      const int s = number / 2;
      const int first = number % 2 * 2;  // A row's elements are first, first + 1, first + 4 and first + 5.
      const auto element = [&](int j) { return first + j % 2 + j % 4 / 2 * 4; };
      float logits[4 * kOutputTiles];
#pragma unroll
      for (int j = 0; j < 4 * kOutputTiles; ++j) {
        logits[j] = is_feature(j / 4, element(j)) ? outputs[j / 4][s][element(j)] : -math::infinity();
      }
      math::SoftmaxSum softmax = math::SoftmaxSum::none();
      softmax.add(logits);
      softmax = tally_across_lanes<1, 4>(softmax);

      auto label = static_cast<i32>(math::widen(targets_[0][s][first]));
      if (!is_label(label)) {
        loss_terms_ = math::not_a_number();
        label = 0;
      }
#pragma unroll
      for (int j = 0; j < 4 * kOutputTiles; ++j) {
        const i32 column = math::smaller(feature_of(j / 4, element(j)), kOutputs - 1);
        outputs[j / 4][s][element(j)] =
            account(j / 4, s, element(j), loss.term(softmax, logits[j], column, label),
                    loss.slope(softmax, logits[j], column, label), loss.weight(label));
      }
    }
  }

  static constexpr int kTargetTiles = Loss::kTakesLabels ? 1 : kOutputTiles;

  const Arguments& arguments_;
  Batch batch_;
  i64 first_row_ = 0;  ///< Of those that this warp is working on.
  float loss_terms_ = 0.0F;
  float total_weight_ = 0.0F;
  float row_weights_[kStack][2]{};
  Target targets_[kTargetTiles][kStack][8]{};  ///< In the layout of the outputs.
};

extern "C" __global__ void __launch_bounds__(kStream.warps* kWarp, kStream.blocks_per_multiprocessor)
    fused_stream(const __grid_constant__ Arguments arguments) {
  __builtin_assume(threadIdx.x < kStream.warps * kWarp);
  StreamPass(arguments).run<kStream.trains>();
}

}  // namespace hl::fused
