// A warp's supply of weights in the rows phase.
//
// Which tiles a warp needs, and in what order, is known from the start. So it keeps the next few chunks on
// their way into its own ring of shared memory, across the ends of layers, and the memory's latency is paid
// once a step.
#pragma once

#include "fused/common/tile.cuh"

namespace hl::fused {

HL_DEVICE int cluster_rank() { return static_cast<int>(blockIdx.x % kRows.cluster); }

/// How the tiles of a level are dealt to warps: across the cluster if the level is split, else in each block.
template <int kLevel>
struct TileMap {
  static constexpr bool kSplit = kRows.is_split(kLevel);
  static constexpr int kTiles = kNetwork.tiles(kLevel);
  static constexpr int kBlocks = kSplit ? kRows.cluster : 1;
  static constexpr int kStride = kBlocks * kRows.warps;

  HL_DEVICE static int first() { return warp() * kBlocks + (kSplit ? cluster_rank() : 0); }
  HL_DEVICE static int count() { return (kTiles - first() + kStride - 1) / kStride; }
  /// Its number among this block's tiles.
  HL_DEVICE static int local(int tile) { return tile / kBlocks; }
  /// Whether this block speaks for a tile that it computed, when all do.
  HL_DEVICE static bool owns(int tile) { return kSplit || tile % kRows.cluster == cluster_rank(); }
};

class WeightRing {
 public:
  static constexpr int kChunk = RowsPlan::kChunkTiles;

  HL_DEVICE explicit WeightRing(const void* packed)
      : packed_(static_cast<const Tile*>(packed)), list_(describe(lane())) {
    if constexpr (kHopper) {
      if (lane() < kRows.ring) mailbox(lane()).create();
    }
  }

  /// Call once the packed weights are final.
  HL_DEVICE void start() const {
#pragma unroll
    for (int number = 0; number < kRows.ring; ++number) request(number, number);
  }

  /// Waits for the next chunk, and reads its tiles. `refill` must follow before the next `take`.
  template <int kCount>
  HL_DEVICE void take(Tile (&tiles)[kChunk + 1]) const {
    if constexpr (kHopper) {
      mailbox(taken_ % kRows.ring).wait(taken_ / kRows.ring);
    } else {
      wait_for_copies<kRows.ring - 1>();
    }
    const Tile* own = slot(taken_ % kRows.ring) + lane();
#pragma unroll
    for (int i = 0; i < kCount; ++i) tiles[i] = own[i * kWarp];
  }

  /// Sends for another chunk, into the slot last taken. Call it once that slot's tiles have been used.
  template <int kProduct>
  HL_DEVICE void refill() {
    if constexpr (kRows.warp_chunks(kProduct) > kRows.ring) {
      const u32 number = taken_ + kRows.ring;
      __syncwarp();  // Every lane has read the slot.
      if (kListRunsOut && number % kWarp == 0) list_ = describe(static_cast<int>(number) + lane());
      request(number, taken_ % kRows.ring);
    } else if constexpr (!kHopper) {
      close_copy_group();
    }
    ++taken_;
  }

 private:
  /// The first packed tile, then the count in the low bits; 0 past the end.
  using Chunk = u32;
  static constexpr u32 kCountBits = 4;
  static constexpr bool kListRunsOut = kRows.warp_chunks(0) + kRows.ring > kWarp;

  HL_DEVICE void request(u32 number, u32 to) const {
    const Chunk chunk = __shfl_sync(kAllLanes, list_, static_cast<int>(number));
    const Tile* from = packed_ + i64{chunk >> kCountBits} * kWarp;
    const u32 bytes = chunk % (1U << kCountBits) * kTileBytes;
    if constexpr (kHopper) {
      if (bytes > 0) mailbox(to).fetch(slot(to), from, bytes);
    } else {  // A lane copies exactly the words that it later reads, so this needs no barrier.
      start_copies(slot(to), from, bytes);
      close_copy_group();
    }
  }

  /// This warp's chunk with that number. A tile's bias travels with its first chunk.
  __device__ __noinline__ static Chunk describe(int number) {
    Chunk chunk = 0;
    static_for<0, kRows.products()>([&]<int kProduct>(Index<kProduct>) {
      constexpr int kLevel = kRows.made(kProduct);
      constexpr int kDepth = kRows.depth(kProduct);
      constexpr int kBias = kRows.is_forward(kProduct) ? 1 : 0;
      constexpr int kStart =
          kBias == 1 ? kNetwork.packed_start(kLevel - 1) : kNetwork.transposed_start(kLevel);
      constexpr int kPerTile = ceil_div(kDepth, kChunk);
      const int chunks = TileMap<kLevel>::count() * kPerTile;
      if (number >= 0 && number < chunks) {
        const int tile = TileMap<kLevel>::first() + number / kPerTile * TileMap<kLevel>::kStride;
        const int done = number % kPerTile * kChunk;
        const int begin = done == 0 ? 0 : kBias + done;
        const int end = kBias + math::smaller(done + kChunk, kDepth);
        chunk = static_cast<u32>(kStart + tile * (kBias + kDepth) + begin) << kCountBits |
                static_cast<u32>(end - begin);
      }
      number -= chunks;
    });
    return chunk;
  }

  HL_DEVICE static Tile* slot(u32 number) {
    constexpr int kAt = kRows.ring_at();
    return reinterpret_cast<Tile*>(shared_memory() + kAt +
                                   (warp() * kRows.ring + number) * RowsPlan::kChunkBytes);
  }
  HL_DEVICE static Mailbox mailbox(u32 number) {
    return Mailbox(shared_memory() + RowsPlan::kRingMailboxesAt + 8 * (warp() * kRows.ring + number));
  }

  const Tile* packed_;
  Chunk list_;  ///< Lane i holds chunk i of the 32 now being requested.
  u32 taken_ = 0;
};

}  // namespace hl::fused
