// The stream kernel's products, where each warp makes its own (mma.sync). See stream_kernel.cuh for what they
// have to do.
//
// Every warp takes rows, and also keeps the sums of a few tiles of the gradient for the whole batch. For
// those the warps share their levels and deltas through shared memory.
#pragma once

#include "fused/stream/parts.cuh"

namespace hl::fused {

/// A warp's share of a layer's gradient.
template <int kLayer>
class WarpGradient {
 public:
  /// Adds the block's rows. Tiles past the matrix's edge repeat its last, and are never stored.
  HL_DEVICE void accumulate() {
    if (row() >= kDown || column() >= kAcross) return;
#pragma unroll 4
    for (int part = 0; part < kRowTiles; ++part) {
      Tile inputs[kWidth];
      for (int c = 0; c < kWidth; ++c) {
        inputs[c] = LevelRows<kLayer>::template load_transposed<Operand::Second>(
            part, math::smaller(column() + c, kAcross - 1));
      }
#pragma unroll
      for (int r = 0; r < kHeight; ++r) {
        const Tile delta = DeltaRows<kLayer + 1>::load_transposed(part, math::smaller(row() + r, kDown - 1));
        for (int c = 0; c < kWidth; ++c) weights_[r][c].add_product(delta, inputs[c]);
        biases_[r].add_product(delta, {{kPairOfOnes, kPairOfOnes}});
      }
    }
  }

  HL_DEVICE void store(StoredSums* block_sums) const {
    constexpr int kFirstTile = kNetwork.packed_start(kLayer);
#pragma unroll
    for (int r = 0; r < kHeight; ++r) {
      if (row() + r >= kDown) break;
      StoredSums* tiles = block_sums + kFirstTile + (row() + r) * (1 + kAcross);
      if (column() == 0) tiles[0].store({{biases_[r], biases_[r]}});
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        if (column() + c < kAcross) tiles[1 + column() + c].store(weights_[r][c]);
      }
    }
  }

 private:
  static constexpr StreamPlan::Share kShare = kStream.share(kLayer);
  static constexpr int kHeight = kShare.height;
  static constexpr int kWidth = kShare.width;
  static constexpr int kWarpsDown = kShare.down;
  static constexpr int kDown = kNetwork.tiles(kLayer + 1);
  static constexpr int kAcross = kNetwork.tiles(kLayer);

  HL_DEVICE static int row() { return warp() % kWarpsDown * kHeight; }
  HL_DEVICE static int column() { return warp() / kWarpsDown * kWidth; }

  TileSums weights_[kHeight][kWidth]{};
  StripSums biases_[kHeight]{};
};

/// Calls `body(matrix, row, column, number among the packed tiles)` on this warp's share of the parameters.
template <class Body>
HL_DEVICE void for_own_parameters(Body body) {
  static_for<0, kLayers>([&]<int kLayer>(Index<kLayer>) {
    constexpr int kColumns = kNetwork.columns(kLayer);
    constexpr int kStart = kNetwork.packed_start(kLayer);
    constexpr int kCount = kNetwork.packed_start(kLayer + 1) - kStart;
#pragma unroll 1
    for (int tile = warp(); tile < kCount; tile += kBlockWarps)
      body(Parameters<kLayer>{}, tile / kColumns, tile % kColumns, kStart + tile);
  });
}

/// The whole block calls this, and a barrier must follow. The biases stay as they were packed.
HL_DEVICE void load_parameters(const Tile* packed) {
  for_own_parameters([&](auto matrix, int row, int column, int number) {
    start_copy(&matrix.lane_room(row, column), packed + number * kWarp + lane());
  });
  close_copy_group();
  wait_for_copies<0>();
  for_own_parameters([](auto matrix, int row, int column, int /*number*/) {
    const Tile words = matrix.lane_room(row, column);
    __syncwarp();
    if (column > 0) matrix.store(row, column, words);
  });
}

class Products : public SharedLevels {
 public:
  template <class Carry>
  HL_DEVICE void run(const Arguments& arguments, const Turns& /*turns*/, Carry carry) {
    load_parameters(static_cast<const Tile*>(arguments.packed));
    __syncthreads();
    carry();
    if constexpr (kStream.trains)
      gradients_.for_each([&](const auto& gradient) { gradient.store(sums_of_part(arguments, blockIdx.x)); });
  }

  template <int kLayer, class Epilogue>
  HL_DEVICE void forward(const Values<kLayer>& inputs, Epilogue epilogue) const {
    if constexpr (kStream.trains) {
      if constexpr (kLayer == 0) __syncthreads();  // Other warps may still be reading the last rows.
      share<LevelRows<kLayer>>(inputs);
    }
    multiply<kLayer + 1>(
        inputs,
        [](int tile, int k) { return Parameters<kLayer>::template load<Operand::Second>(tile, 1 + k); },
        biases_of<kLayer>, epilogue);
  }

  template <int kLayer, class Epilogue>
  HL_DEVICE void backward(const Values<kLayer + 1>& delta, const Values<kLayer>& inputs, Epilogue epilogue) {
    share<DeltaRows<kLayer + 1>>(delta);
    __syncwarp();
    if constexpr (kLayer >= kFirstTransposed) {
      multiply<kLayer>(
          delta,
          [](int tile, int k) {
            return Parameters<kLayer>::template load_transposed<Operand::Second>(k, 1 + tile);
          },
          [](int /*tile*/) { return TileSums{}; }, recalling(inputs, epilogue));
    }
    __syncthreads();
    gradients_.template at<kLayer>().accumulate();
  }

 private:
  template <int kLayer>
  HL_DEVICE static TileSums biases_of(int tile) {
    TileSums sums;
    for (int i = 0; i < 2; ++i) {
      // Four lanes have packed each bias. These are on different banks.
      const Tile& packed = Parameters<kLayer>::lane_room(tile, 0, 4 * (lane_column() + i) + lane() % 4);
      const auto pair = *reinterpret_cast<const float2*>(&packed);
      sums[i] = sums[i + 2] = pair.x;
      sums[i + 4] = sums[i + 6] = pair.y;
    }
    return sums;
  }

  /// Makes a level from the operand and `weights_at(tile, k)`, with sums that begin at `start(tile)`.
  template <int kMade, int kLevel, class WeightsAt, class Start, class Epilogue>
  HL_DEVICE static void multiply(const Values<kLevel>& operand, WeightsAt weights_at, Start start,
                                 Epilogue epilogue) {
#pragma unroll
    for (int tile = 0; tile < Values<kMade>::kTiles; ++tile) {
      TileSums sums[kStack];
      for (TileSums& own : sums) own = start(tile);
#pragma unroll
      for (int k = 0; k < Values<kLevel>::kTiles; ++k) {
        const Tile weights = weights_at(tile, k);
        for (int s = 0; s < kStack; ++s) sums[s].add_product(operand.at[k][s], weights);
      }
      for (int s = 0; s < kStack; ++s) epilogue(tile, s, sums[s]);
    }
  }

  PerLayer<WarpGradient, 0> gradients_;
};

}  // namespace hl::fused
