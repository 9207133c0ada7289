// The chain of products in the rows phase, and how each hands its result to the next.
//
// A product is weights [16 features, depth] times values [8 rows, depth] transposed. Putting the weights
// first lets a block take as few as 8 rows, and leaves the result as [features, rows], which is the layout in
// which the weights phase wants it.
#pragma once

#include "fused/rows/weight_supply.cuh"

namespace hl::fused {

constexpr int kStrips = kRows.strips;

/// A lane's view of an array laid out [tile][strip][lane].
template <class T>
class LaneArray {
 public:
  HL_DEVICE explicit LaneArray(char* base) : first_(reinterpret_cast<T*>(base) + lane()) {}
  HL_DEVICE T& operator()(int tile, int strip) const { return first_[(tile * kStrips + strip) * kWarp]; }

 private:
  T* first_;
};

class Chain {
 public:
  HL_DEVICE explicit Chain(const Arguments& arguments) : arguments_(arguments), supply_(arguments.packed) {
    if constexpr (kRows.cluster > 1) {
      static_for<0, kRows.products() - 1>([]<int kProduct>(Index<kProduct>) {
        if (TileMap<kRows.made(kProduct)>::kSplit && threadIdx.x == 0) mailbox(kProduct).create();
      });
      __syncwarp();
      static_for<0, kRows.products() - 1>([]<int kProduct>(Index<kProduct>) {
        using Tiles = TileMap<kRows.made(kProduct)>;
        if (Tiles::kSplit && threadIdx.x == 0)
          mailbox(kProduct).expect(Tiles::kTiles * kStrips * kStripBytes);
      });
      Mailbox::announce();
    }
    const u32 strip = blockIdx.x / kRows.cluster * kStrips;
    saved_at_ = i64{strip / 2} * kTileBytes +
                static_cast<int>((lane() + (lane() / 4 + strip % 2) * 4) * sizeof(Strip));
    compute_now(saved_at_);
  }

  /// Waits for the other warps' parts of the input, for the cluster, and for the previous step's weights.
  HL_DEVICE static void wait_to_start() {
    __syncthreads();
    if constexpr (kRows.cluster > 1) Mailbox::wait_for_cluster();
    wait_for_previous_kernel();
  }
  HL_DEVICE void start() { supply_.start(); }

  /// Writes a strip, [features, rows], as half of a tile for the weights phase. Four lanes fill a sector of
  /// memory. That mixes the order of the rows, but alike in all the tiles of a product.
  HL_DEVICE void save(int saved_tile, int strip, Strip values) const {
    char* first = static_cast<char*>(arguments_.workspace) + saved_at_ +
                  i64{saved_tile * kTileBytes} * arguments_.parts;
    reinterpret_cast<Strip*>(first + strip / 2 * kTileBytes)[strip % 2 * 4] = values;
  }

  /// Memory for the arrays that grow with the input and output widths.
  [[nodiscard]] HL_DEVICE char* ends() const {
    constexpr int kAt = kRows.buffer_at(4);
    constexpr i64 kBytes = kRows.ends_bytes();
    return kRows.spills ? static_cast<char*>(arguments_.spill) + blockIdx.x * kBytes : shared_memory() + kAt;
  }

  /// The values that a product reads.
  template <int kProduct>
  [[nodiscard]] HL_DEVICE LaneArray<Strip> operand() const {
    if constexpr (kProduct == 0) {
      return LaneArray<Strip>(ends());
    } else {
      constexpr int kBuffer = kRows.buffer_of(kProduct - 1);
      constexpr int kAt = kBuffer == 4 ? kRows.output_delta_at() : kRows.buffer_at(kBuffer);
      return LaneArray<Strip>((kBuffer == 4 ? ends() : shared_memory()) + kAt);
    }
  }

  /// Computes this warp's tiles of a product, and calls `epilogue(tile, strip, sums)` on each strip.
  template <int kProduct, class Epilogue>
  HL_DEVICE void multiply(Epilogue epilogue) {
    using Tiles = TileMap<kRows.made(kProduct)>;
    constexpr int kDepth = kRows.depth(kProduct);
    constexpr int kBias = kRows.is_forward(kProduct) ? 1 : 0;
    constexpr int kFirst = math::smaller(kDepth, kChunk);
    constexpr int kLast = kDepth > kChunk ? kDepth % kChunk : 0;
    const LaneArray<Strip> values = operand<kProduct>();

    Tile weights[kChunk + 1];
    if (Tiles::first() < Tiles::kTiles) supply_.take<kBias + kFirst>(weights);
    if constexpr (kProduct > kNetwork.layers) signal<kRows.made(kProduct - 1)>();
    wait_for_operand<kProduct>();
#pragma unroll 1
    for (int tile = Tiles::first(); tile < Tiles::kTiles; tile += Tiles::kStride) {
      Sums sums{};
      if constexpr (kBias == 1) {
        for (StripSums& strip : sums[0]) {
          for (int i = 0; i < 4; ++i) strip.at[i] = __uint_as_float(weights[0].at[i / 2]);
        }
      }
      accumulate<kFirst>(sums, weights + kBias, values, 0);
#pragma unroll 1
      for (int done = kChunk; done + kChunk <= kDepth; done += kChunk) {
        supply_.refill<kProduct>();
        supply_.take<kChunk>(weights);
        accumulate<kChunk>(sums, weights, values, done);
      }
      if constexpr (kLast > 0) {
        supply_.refill<kProduct>();
        supply_.take<kLast>(weights);
        accumulate<kLast>(sums, weights, values, kDepth - kLast);
      }
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        for (int chain = 1; chain < math::smaller(kChains, kDepth); ++chain)
          sums[0][strip].add(sums[chain][strip]);
        epilogue(tile, strip, sums[0][strip]);
      }
      supply_.refill<kProduct>();
      if (Tiles::kTiles <= Tiles::kStride || tile + Tiles::kStride >= Tiles::kTiles) break;
      supply_.take<kBias + kFirst>(weights);
    }
  }

  /// Gives a product's result, [features, rows], to every block that needs it for the next.
  template <int kProduct>
  HL_DEVICE void pass_on(int tile, int strip, Strip result) const {
    if constexpr (kProduct + 1 < kRows.products()) {
      const Strip turned = transposed(result);
      Strip& place = operand<kProduct + 1>()(tile, strip);
      if constexpr (TileMap<kRows.made(kProduct)>::kSplit) {
#pragma unroll
        for (int rank = 0; rank < kRows.cluster; ++rank)
          mailbox(kProduct).send(rank, &place, turned.at[0], turned.at[1]);
      } else {
        place = turned;
      }
    }
  }

 private:
  static constexpr int kChunk = kChunkTiles;
  /// Each sum waits for the one before it, so a tile with few strips is summed in several independent parts.
  static constexpr int kChains = ceil_div(4, kStrips);
  using Sums = StripSums[kChains][kStrips];

  HL_DEVICE static Mailbox mailbox(int product) {
    return Mailbox(shared_memory() + RowsPlan::kProductMailboxesAt + 8 * product);
  }

  /// Counts the block's warps as having saved a level's delta. That waits for their stores, so it falls to
  /// the last warp, which is the most often idle.
  template <int kLevel>
  HL_DEVICE void signal() const {
    if constexpr (kRows.signal_after(kLevel) == kLevel) {
      __syncthreads();
      if (threadIdx.x == (kRows.warps - 1) * kWarp)
        raise_count(&arguments_.state->signals[kLevel], kRows.warps);
      __syncwarp();
    }
  }

  template <int kProduct>
  HL_DEVICE static void wait_for_operand() {
    if constexpr (kProduct > 0) {  // The input is in place before the chain starts.
      if constexpr (TileMap<kRows.made(kProduct - 1)>::kSplit) {
        mailbox(kProduct - 1).wait(0);
      } else {
        __syncthreads();
      }
    }
  }

  template <int kCount>
  HL_DEVICE static void accumulate(Sums& sums, const Tile* weights, const LaneArray<Strip>& values,
                                   int first) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip)
        sums[i % kChains][strip].add_product(weights[i], values(first + i, strip));
    }
  }

  const Arguments& arguments_;
  WeightSupply supply_;
  i64 saved_at_ = 0;  ///< The byte of this lane's first strip, among the saved tiles of feature tile 0.
};

}  // namespace hl::fused
