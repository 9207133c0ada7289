// A warp's supply of weights in the rows phase.
//
// Which tiles a warp needs, and in what order, is known from the start. So it keeps the next few chunks on
// their way into its own ring of shared memory, across the ends of layers, and the memory's latency is paid
// once a step.
#pragma once

#include "kernels/fused/tile.cuh"

namespace hl::fused {

HL_DEVICE int cluster_rank() { return static_cast<int>(blockIdx.x % kRows.cluster); }

/// How the tiles of a level are dealt to warps: across the cluster if the level is split, else in each block.
template <int kLevel>
struct Deal {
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

  HL_DEVICE explicit WeightRing(const void* packed) : packed_(static_cast<const Tile*>(packed)) {
    for (int i = 0; i < kListWords; ++i) list_[i] = describe(i * kWarp + lane());
    if constexpr (kBulk) {
      if (lane() < kRows.ring) mailbox(lane()).create();
    }
  }

  /// Call once the packed weights are final.
  HL_DEVICE void start() const {
    if constexpr (kBulk) {
      if (lane() < kRows.ring) fetch(list_[0], lane());
    } else {
#pragma unroll 1
      for (int number = 0; number < kRows.ring; ++number) copy(__shfl_sync(kAllLanes, list_[0], number), number);
    }
  }

  /// Waits for the next chunk, and reads its tiles. `refill` must follow before the next `take`.
  template <int kCount>
  HL_DEVICE void take(Tile (&tiles)[kChunk + 1]) const {
    if constexpr (kBulk) {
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
      Chunk chunk = list_[0];
      static_for<1, kListWords>([&]<int kWord>(Index<kWord>) { chunk = number / kWarp == kWord ? list_[kWord] : chunk; });
      if constexpr (kBulk) {
        __syncwarp();
        if (lane() == number % kWarp) fetch(chunk, taken_ % kRows.ring);
      } else {
        copy(__shfl_sync(kAllLanes, chunk, static_cast<int>(number)), taken_ % kRows.ring);
      }
    } else if constexpr (!kBulk) {
      close_copy_group();
    }
    ++taken_;
  }

 private:
  /// The first packed tile, then the count in the low bits; 0 past the end.
  using Chunk = u32;
  static constexpr u32 kCountBits = 4;
  static constexpr int kListWords = ceil_div(kRows.warp_chunks(0) + kRows.ring, kWarp);
  static constexpr bool kBulk = kHopper;

  [[nodiscard]] HL_DEVICE const Tile* first_of(Chunk chunk) const { return packed_ + i64{chunk >> kCountBits} * kWarp; }
  HL_DEVICE static u32 count_of(Chunk chunk) { return chunk % (1U << kCountBits); }

  /// One lane asks the copy engine.
  HL_DEVICE void fetch(Chunk chunk, u32 to) const {
    if (chunk != 0) mailbox(to).fetch(slot(to), first_of(chunk), count_of(chunk) * kTileBytes);
  }

  /// Each lane copies exactly the words that it later reads, so this needs no barrier.
  HL_DEVICE void copy(Chunk chunk, u32 to) const {
#pragma unroll 1
    for (u32 i = lane(); i < count_of(chunk) * kWarp; i += kWarp) start_copy(slot(to) + i, first_of(chunk) + i);
    close_copy_group();
  }

  /// This warp's chunk with that number. A tile's bias travels with its first chunk.
  HL_DEVICE static Chunk describe(int number) {
    Chunk chunk = 0;
    static_for<0, kRows.products()>([&]<int kProduct>(Index<kProduct>) {
      constexpr int kLevel = kRows.made(kProduct);
      constexpr int kDepth = kRows.depth(kProduct);
      constexpr int kBias = kRows.is_forward(kProduct) ? 1 : 0;
      constexpr int kStart =
          kBias == 1 ? kNetwork.packed_start(kLevel - 1) : kNetwork.transposed_start(kLevel);
      constexpr int kPerTile = ceil_div(kDepth, kChunk);
      const int chunks = Deal<kLevel>::count() * kPerTile;
      if (number >= 0 && number < chunks) {
        const int tile = Deal<kLevel>::first() + number / kPerTile * Deal<kLevel>::kStride;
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
    return reinterpret_cast<Tile*>(shared_memory() + kAt + (warp() * kRows.ring + number) * RowsPlan::kChunkBytes);
  }
  HL_DEVICE static Mailbox mailbox(u32 number) {
    return Mailbox(shared_memory() + RowsPlan::kRingMailboxesAt + 8 * (warp() * kRows.ring + number));
  }

  const Tile* packed_;
  Chunk list_[kListWords];  ///< Lane i holds chunks i, 32 + i, and so on.
  u32 taken_ = 0;
};

}  // namespace hl::fused
