// The stream kernel's products for a network whose weights or gradient do not fit in a multiprocessor. See
// stream_kernel.cuh for what they have to do.
//
// Groups of four warps make them (wgmma). The weights pass through a ring, a chunk for each stretch of a
// product, and the groups share each chunk. Every level and delta is saved in global memory, for
// gradient_kernel.cuh.
#pragma once

#include "fused/common/warp_group.cuh"
#include "fused/stream/ring.cuh"
#include "fused/stream/saved_rows.cuh"

namespace hl::fused {

/// The chunks that a turn needs, in order.
struct Chunks {
  struct Chunk {
    u32 at, bytes;
  };
  static constexpr int kMost = 2 * kLayers * ceil_div(kNetwork.most_tiles(), kStretchTiles);

  Chunk chunks[kMost]{};
  u32 count = 0;

  constexpr explicit Chunks(const Network& network) {
    for (int layer = 0; layer < kLayers; ++layer)
      add(network.packed_start(layer), network.tiles(layer + 1), network.columns(layer));
    for (int layer = kLayers - 1; kStream.trains && layer >= kFirstTransposed; --layer)
      add(network.transposed_start(layer), network.tiles(layer), network.tiles(layer + 1));
  }

  constexpr void add(u32 start, u32 rows, u32 columns) {
    for (u32 row = 0; row < rows; row += kStretchTiles) {
      chunks[count++] = {(start + row * columns) * kTileBytes,
                         math::smaller<u32>(rows - row, kStretchTiles) * columns * kTileBytes};
    }
  }
};
__constant__ constexpr Chunks kChunks(kNetwork);

class Products {
 public:
  template <class Carry>
  HL_DEVICE void run(const Arguments& arguments, const Turns& turns, Carry carry) {
    const i64 turn_count = ceil_div(math::larger<i64>(turns.end - turns.first, 0), turns.stride);
    needed_ = static_cast<u32>(turn_count) * kChunks.count;
    packed_ = static_cast<const char*>(arguments.packed);
    saved_ = SavedRows(arguments.spill);
    WeightRing::create();
    __syncthreads();
#pragma unroll 1
    for (u32 number = 0; number < kAhead; ++number) request(number);
    carry();
  }

  template <int kLayer, class Epilogue>
  HL_DEVICE void forward(const Values<kLayer>& inputs, Epilogue epilogue) {
    if constexpr (kStream.trains && kLayer == 0) saved_.store_all(0, inputs);
    for_stretches<kLayer, kLayer + 1>([&]<int kCount>(int first, Index<kCount>) {
      const auto sums =
          multiply<kCount, 1 + Values<kLayer>::kTiles>([&](int k) { return inputs.after_ones(k, 0); });
#pragma unroll
      for (int i = 0; i < kCount; ++i) epilogue(first + i, 0, sums.at[i]);
    });
  }

  template <int kLayer, class Epilogue>
  HL_DEVICE void backward(const Values<kLayer + 1>& delta, Values<kLayer> kept, Epilogue epilogue) {
    constexpr bool kIsLast = kLayer + 1 == kLayers;
    constexpr bool kInMemory = kStream.works_in_memory(kLayer);
    constexpr int kDeltaAt = kNetwork.saved_delta(kLayer);
    constexpr int kKeptAt =
        kNeedsSlopes<kLayer> ? kNetwork.saved_delta(kLayer - 1) : kNetwork.saved_input(kLayer);
    const SavedRows saved = saved_;
    if constexpr (kIsLast) saved.store_all(kDeltaAt, delta);
    if constexpr (kLayer == 0) saved_.end_turn();
    // Where the result has registers, what was kept comes into them at once. The last layer's inputs are
    // still there.
    if constexpr (kLayer > 0 && !kInMemory && (kNeedsSlopes<kLayer> || !kIsLast))
      kept = saved.load_all<kLayer>(kKeptAt);
    if constexpr (kLayer >= kFirstTransposed) {
      for_stretches<kLayer, kLayer>([&]<int kCount>(int first, Index<kCount>) {
        Tile own[kCount]{};
#pragma unroll
        for (int i = 0; kLayer > 0 && i < kCount; ++i)
          own[i] = kInMemory ? saved.load(kKeptAt + first + i) : kept.at[first + i][0];
        const auto sums = multiply<kCount, Values<kLayer + 1>::kTiles>([&](int k) { return delta.at[k][0]; });
#pragma unroll
        for (int i = 0; i < kCount; ++i) epilogue(first + i, 0, sums.at[i], own[i]);
      });
    }
  }

  template <int kLayer>
  [[nodiscard]] HL_DEVICE auto room_for_outputs() const {
    return SavedValues<kLayer + 1, kNetwork.saved_input(kLayer + 1), kStream.works_in_memory(kLayer)>(saved_);
  }
  template <int kLayer>
  [[nodiscard]] HL_DEVICE auto room_for_delta() const {
    return SavedValues<kLayer, kNetwork.saved_delta(kLayer - 1), kStream.works_in_memory(kLayer)>(saved_);
  }

  /// They wait where the level's delta will be.
  template <int kLevel>
  HL_DEVICE void keep_slopes(int tile, int /*level_in_stack*/, const Tile& slopes) const {
    constexpr int kFirst = kNetwork.saved_delta(kLevel - 1);
    saved_.store(kFirst + tile, slopes);
  }

 private:
  using WeightRing = Ring<kStream.chunk_bytes(), kBlockWarps>;
  /// One group may fall a chunk behind another, and finish its sums while the other multiplies.
  static constexpr u32 kAhead = WeightRing::kSlots - kBlockWarps / kGroupWarps;

  HL_DEVICE void request(u32 number) const {
    constexpr u32 kCount = kChunks.count;
    if (uniform_warp() != 0 || number >= needed_) return;
    const Chunks::Chunk chunk = kChunks.chunks[number % kCount];
    WeightRing::fill(number, 0, packed_ + chunk.at, chunk.bytes);
  }

  /// As for_each_stretch. Only results that go to memory allow a loop, whose code is shorter.
  template <int kLayer, int kMade, class Body>
  HL_DEVICE static void for_stretches(Body body) {
    constexpr int kTiles = Values<kMade>::kTiles;
    constexpr int kRest = kTiles % kStretchTiles;
    if constexpr (kStream.works_in_memory(kLayer)) {
#pragma unroll 1
      for (int first = 0; first < kTiles - kRest; first += kStretchTiles) body(first, Index<kStretchTiles>{});
      if constexpr (kRest > 0) body(kTiles - kRest, Index<kRest>{});
    } else {
      for_each_stretch<kTiles>(body);
    }
  }

  /// Of `operand(k)` and the next chunk.
  template <int kCount, int kDepth, class TileOf>
  HL_DEVICE Stretch<kCount> multiply(TileOf operand) {
    request(taken_ + kAhead);
    WeightRing::wait_for(taken_);
    const Stretch<kCount> sums = group_product<kCount, kDepth>(
        operand, RowMajorMatrix<kRingAt, kDepth>::rows_from(0).moved(WeightRing::offset(taken_)));
    WeightRing::release(taken_++);
    return sums;
  }

  const char* packed_ = nullptr;
  SavedRows saved_;
  u32 taken_ = 0;  ///< These two count chunks, over all the block's turns.
  u32 needed_ = 0;
};

}  // namespace hl::fused
