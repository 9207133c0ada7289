// The stream schedule, for a large batch through a narrow network.
//
// Each block keeps all the weights in shared memory and takes rows a few hundred at a time until none are
// left. A warp carries its own rows through the layers in registers: values [rows, inputs] times weights
// transposed come out in the layout that the next layer reads. Weight gradients sum over rows, so for them
// the warps share their values through shared memory, and each keeps the sums of a few tiles in registers for
// the whole batch. stream_update.cuh then adds up the blocks.
#pragma once

#include "kernels/fused/parameters.cuh"

namespace hl::fused {

constexpr int kStack = kStream.stack;

/// A warp's rows of one level.
template <int kLevel>
struct Values {
  static constexpr int kTiles = kNetwork.tiles(kLevel);
  Tile at[kTiles][kStack];
};

/// The block's rows in shared memory, laid out [feature tile][row tile].
template <int kBuffer>
HL_DEVICE SharedTile block_rows(int tile, int row_tile) {
  constexpr int kAt = kStream.buffer_at(kBuffer);
  return SharedTile(kAt + (tile * kStream.warps * kStack + row_tile) * kTileBytes);
}

/// The weights in shared memory. Column 0 holds the biases in fp32, as the sums that a lane starts from.
template <int kLayer>
HL_DEVICE SharedTile weight_tile(int row, int column) {
  constexpr int kStart = kNetwork.packed_start(kLayer);
  constexpr int kColumns = kNetwork.columns(kLayer);
  return SharedTile((kStart + row * kColumns + column) * kTileBytes);
}

/// The delta before an activation, from its outputs and the delta after it.
template <class Activation>
HL_DEVICE Tile back_through(Activation /*kind*/, const Tile& outputs, TileSums delta) {
  static_assert(Activation::kDerivativeFromOutput, "only a level's values are kept");
  const TileSums values = TileSums::widened(outputs);
  for (int i = 0; i < 8; ++i) delta[i] *= Activation::derivative(values[i], values[i]);
  return delta.rounded();
}

/// The same for a derivative that is 0 or 1, two elements an instruction.
HL_DEVICE Tile back_through(math::ReLU /*kind*/, const Tile& outputs, const TileSums& delta) {
  Tile result = delta.rounded();
  for (int i = 0; i < 4; ++i) result.at[i] &= positive_mask(outputs.at[i]);
  return result;
}

/// A warp's share of the gradients of layer kLayer and those after it.
template <int kLayer>
struct Gradients {
  static constexpr int kHeight = kStream.own_outputs(kLayer);
  static constexpr int kWidth = kStream.own_inputs(kLayer);
  static constexpr int kWarpsDown = kStream.warps_down(kLayer);
  static constexpr int kOutputTiles = kNetwork.tiles(kLayer + 1);
  static constexpr int kInputTiles = kNetwork.tiles(kLayer);

  TileSums weights[kHeight][kWidth];
  StripSums biases[kHeight];  ///< Stored only by the warps of column 0.
  Gradients<kLayer + 1> later;

  HL_DEVICE static int row() { return warp() % kWarpsDown * kHeight; }
  HL_DEVICE static int column() { return warp() / kWarpsDown * kWidth; }

  /// Adds the block's rows. Tiles past the matrix's edge repeat its last, and are never stored.
  HL_DEVICE void accumulate() {
    if (row() >= kOutputTiles || column() >= kInputTiles) return;
#pragma unroll 4
    for (int part = 0; part < kStream.warps * kStack; ++part) {
      Tile inputs[kWidth];
      for (int c = 0; c < kWidth; ++c)
        inputs[c] = block_rows<kLayer>(math::smaller(column() + c, kInputTiles - 1), part)
                        .template load_transposed<Operand::Second>();
#pragma unroll
      for (int r = 0; r < kHeight; ++r) {
        const Tile delta = block_rows<kLayer + 2>(math::smaller(row() + r, kOutputTiles - 1), part)
                               .template load_transposed<Operand::First>();
        for (int c = 0; c < kWidth; ++c) weights[r][c].add_product(delta, inputs[c]);
        biases[r].add_product(delta, {{kPairOfOnes, kPairOfOnes}});
      }
    }
  }

  /// Writes the block's sums in the order of the packed matrices.
  HL_DEVICE void store(StoredSums* block) const {
    constexpr int kStart = kNetwork.packed_start(kLayer);
#pragma unroll
    for (int r = 0; r < kHeight; ++r) {
      if (row() + r >= kOutputTiles) break;
      StoredSums* tiles = block + kStart + (row() + r) * (1 + kInputTiles);
      if (column() == 0) tiles[0].store({{biases[r], biases[r]}});
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        if (column() + c < kInputTiles) tiles[1 + column() + c].store(weights[r][c]);
      }
    }
    if constexpr (kLayer + 1 < kLayers) later.store(block);
  }
};

template <>
struct Gradients<kLayers> {};

/// A warp's next rows, on their way from the data set while it works on those before.
struct Incoming {
  static constexpr int kInputTiles = kNetwork.tiles(0);
  static_assert(kStack * kTile <= kWarp, "a lane looks up one row");

  i64 own_row;
  RawInputs raw[kInputTiles][kStack][2];

  HL_DEVICE void request(const Arguments& arguments, const Batch& batch, i64 first_row) {
    own_row = batch.source_row(first_row + lane() % (kStack * kTile));
#pragma unroll
    for (int i = 0; i < 2 * kStack; ++i) {
      const i64 row = source_row(i / 2, i % 2);
      for (int tile = 0; tile < kInputTiles; ++tile)
        raw[tile][i / 2][i % 2].load(arguments.inputs, row, tile);
    }
  }

  /// Of this lane's row in the top or bottom half of a tile.
  [[nodiscard]] HL_DEVICE i64 source_row(int level_in_stack, int half) const {
    return __shfl_sync(kAllLanes, own_row, level_in_stack * kTile + 8 * half + lane_row());
  }

  [[nodiscard]] HL_DEVICE Values<0> values(float scale) const {
    Values<0> result;
#pragma unroll
    for (int tile = 0; tile < kInputTiles; ++tile) {
      for (int s = 0; s < kStack; ++s) {
        const Strip top = raw[tile][s][0].rounded(scale);
        const Strip bottom = raw[tile][s][1].rounded(scale);
        result.at[tile][s] = {{top.at[0], bottom.at[0], top.at[1], bottom.at[1]}};
      }
    }
    return result;
  }
};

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
      const Values<0> inputs = incoming.values(arguments_.input_scale);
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
      report_loss(arguments_, loss_terms_);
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
  HL_DEVICE static Values<kLayer + 1> hidden_layer(const Values<kLayer>& inputs) {
    Values<kLayer + 1> outputs;
#pragma unroll
    for (int tile = 0; tile < Values<kLayer + 1>::kTiles; ++tile) {
      TileSums sums[kStack];
      multiply(inputs, tile, sums);
      for (int s = 0; s < kStack; ++s) {
        for (int i = 0; i < 8; ++i) sums[s][i] = ActivationOf<kLayer + 1>::value(sums[s][i]);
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
              arguments_.outputs[row_of(s, i) * kOutputs + feature_of(tile, i)] = sums[s][i];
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
      differentiate_loss<Loss>(outputs);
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
  HL_DEVICE static Values<kLayer> input_delta(const Values<kLayer + 1>& delta) {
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
        const Tile values = block_rows<kLayer>(tile, warp() * kStack + s).template load<Operand::First>();
        result.at[tile][s] = back_through(ActivationOf<kLayer>{}, values, sums[s]);
      }
    }
    return result;
  }

  HL_DEVICE void request_targets(const Incoming& incoming) {
#pragma unroll
    for (int s = 0; s < kStack; ++s) {
      const i64 rows[2] = {incoming.source_row(s, 0), incoming.source_row(s, 1)};
#pragma unroll
      for (int tile = 0; tile < kTargetTiles; ++tile) {
        for (int i = 0; i < 8; ++i) {
          const int column = Loss::kTakesLabels ? 0 : is_feature(tile, i) ? feature_of(tile, i) : kOutputs;
          targets_[tile][s][i] = load_target(arguments_.targets, rows[i % 4 / 2], column);
        }
      }
    }
  }

  /// Replaces the outputs by their delta, which is zero for padding, and adds up this lane's loss terms.
  template <class L>
    requires(!L::kTakesLabels)
  HL_DEVICE void differentiate_loss(OutputSums& outputs) {
    const float scale = batch_.gradient_scale();
#pragma unroll
    for (int tile = 0; tile < kOutputTiles; ++tile) {
      for (int s = 0; s < kStack; ++s) {
        for (int i = 0; i < 8; ++i) {
          float& output = outputs[tile][s][i];
          const float target = math::widen(targets_[tile][s][i]);
          loss_terms_ += is_output(tile, s, i) ? L::value(output, target) : 0.0F;
          output = is_output(tile, s, i) ? scale * L::derivative(output, target) : 0.0F;
        }
      }
    }
  }

  template <class L>
    requires(L::kTakesLabels)
  HL_DEVICE void differentiate_loss(OutputSums& outputs) {
    const float scale = batch_.gradient_scale();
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
      softmax = softmax_across_lanes<1, 4>(softmax);

      const auto label = static_cast<i32>(math::widen(targets_[0][s][first]));
      if (!is_label(label)) loss_terms_ = math::not_a_number();
#pragma unroll
      for (int j = 0; j < 4 * kOutputTiles; ++j) {
        const bool real = is_output(j / 4, s, element(j));
        const bool chosen = feature_of(j / 4, element(j)) == label;
        if (real && chosen) loss_terms_ += L::value(softmax, logits[j]);
        outputs[j / 4][s][element(j)] = real ? scale * L::derivative(softmax, logits[j], chosen) : 0.0F;
      }
    }
  }

  static constexpr int kTargetTiles = Loss::kTakesLabels ? 1 : kOutputTiles;

  const Arguments& arguments_;
  Batch batch_;
  i64 first_row_ = 0;  ///< Of those that this warp is working on.
  float loss_terms_ = 0.0F;
  Target targets_[kTargetTiles][kStack][8]{};  ///< In the layout of the outputs.
};

extern "C" __global__ void __launch_bounds__(kStream.warps* kWarp, kStream.blocks_per_multiprocessor)
    fused_stream(const __grid_constant__ Arguments arguments) {
  __builtin_assume(threadIdx.x < kStream.warps * kWarp);
  StreamPass(arguments).run<kStream.trains>();
}

}  // namespace hl::fused
