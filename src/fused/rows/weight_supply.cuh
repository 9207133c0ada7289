// A warp's supply of weights in the rows phase.
//
// Which tiles a warp needs, and in what order, is known from the start. So it asks for them ahead, across
// the ends of layers, and the memory's latency is paid once a step.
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

constexpr int kChunkTiles = RowsPlan::kChunkTiles;

/// The chunks of weights that this warp needs, which it asks for in order and kAhead before their use.
template <int kAhead>
class ChunkList {
 public:
  struct Chunk {
    const Tile* first;
    u32 tiles;  ///< 0 past the end.
  };

  HL_DEVICE explicit ChunkList(const void* packed)
      : packed_(static_cast<const Tile*>(packed)),
        own_(kRunsOut ? describe_by_call(lane()) : describe(lane())) {}

  HL_DEVICE Chunk at(u32 number) {
    if (kRunsOut && number > 0 && number % kWarp == 0)
      own_ = describe_by_call(static_cast<int>(number) + lane());
    const u32 word = __shfl_sync(kAllLanes, own_, static_cast<int>(number));
    return {packed_ + i64{word >> kCountBits} * kWarp, word % (1U << kCountBits)};
  }

 private:
  static constexpr u32 kCountBits = 4;
  static constexpr bool kRunsOut = kRows.warp_chunks(0) + kAhead > kWarp;

  /// A chunk's first packed tile, then its count in the low bits. A tile's bias travels with its first chunk.
  HL_DEVICE static u32 describe(int number) {
    u32 chunk = 0;
    static_for<0, kRows.products()>([&]<int kProduct>(Index<kProduct>) {
      constexpr int kLevel = kRows.made(kProduct);
      constexpr int kDepth = kRows.depth(kProduct);
      constexpr int kBias = kRows.is_forward(kProduct) ? 1 : 0;
      constexpr int kStart =
          kBias == 1 ? kNetwork.packed_start(kLevel - 1) : kNetwork.transposed_start(kLevel);
      constexpr int kPerTile = ceil_div(kDepth, kChunkTiles);
      const int chunks = TileMap<kLevel>::count() * kPerTile;
      if (number >= 0 && number < chunks) {
        const int tile = TileMap<kLevel>::first() + number / kPerTile * TileMap<kLevel>::kStride;
        const int done = number % kPerTile * kChunkTiles;
        const int begin = done == 0 ? 0 : kBias + done;
        const int end = kBias + math::smaller(done + kChunkTiles, kDepth);
        chunk = static_cast<u32>(kStart + tile * (kBias + kDepth) + begin) << kCountBits |
                static_cast<u32>(end - begin);
      }
      number -= chunks;
    });
    return chunk;
  }

  /// One copy for all the places that may need it, which the first call brings into the instruction cache.
  __device__ __noinline__ static u32 describe_by_call(int number) { return describe(number); }

  const Tile* packed_;
  u32 own_;  ///< Lane i holds chunk i of the 32 now being requested.
};

/// On Hopper the copy engine brings them to a ring in shared memory. Working out a request takes about as
/// long as using a chunk, so that is done during a wait.
class WeightRing {
 public:
  HL_DEVICE explicit WeightRing(const void* packed) : list_(packed), first_slot_(uniform_warp() * kSlots) {
    if (kHopper && lane() < kRows.ring) mailbox(lane()).create();
#pragma unroll
    for (u32 number = 0; number < kSlots; ++number) first_[number] = list_.at(number);
  }

  /// Call once the packed weights are final.
  HL_DEVICE void start() const {
#pragma unroll
    for (u32 number = 0; number < kSlots; ++number) request(first_[number], number);
  }

  /// Waits for the next chunk, and reads its tiles. `refill` must follow before the next `take`.
  template <int kCount>
  HL_DEVICE void take(Tile (&tiles)[kChunkTiles + 1]) {
    next_ = list_.at(taken_++ + kSlots);
    mailbox(slot_).wait(lap_);
    const Tile* own = slot(slot_) + lane();
#pragma unroll
    for (int i = 0; i < kCount; ++i) tiles[i] = own[i * kWarp];
  }

  /// Sends for another chunk, into the slot last taken. Call it once that slot's tiles have been used.
  template <int kProduct>
  HL_DEVICE void refill() {
    if constexpr (kRows.warp_chunks(kProduct) > kSlots) {
      __syncwarp();  // Every lane has read the slot.
      request(next_, slot_);
    }
    lap_ ^= slot_ + 1 == kSlots ? 1 : 0;
    slot_ = slot_ + 1 == kSlots ? 0 : slot_ + 1;
  }

 private:
  static constexpr u32 kSlots = math::larger(kRows.ring, 1);
  using Chunk = ChunkList<kSlots>::Chunk;

  HL_DEVICE void request(Chunk chunk, u32 to) const {
    mailbox(to).fetch(slot(to), chunk.first, chunk.tiles * kTileBytes);
  }

  [[nodiscard]] HL_DEVICE Tile* slot(u32 number) const {
    constexpr int kAt = kRows.ring_at();
    return reinterpret_cast<Tile*>(shared_memory() + kAt + (first_slot_ + number) * RowsPlan::kChunkBytes);
  }
  [[nodiscard]] HL_DEVICE Mailbox mailbox(u32 number) const {
    return Mailbox(shared_memory() + RowsPlan::kRingMailboxesAt + 8 * (first_slot_ + number));
  }

  ChunkList<kSlots> list_;
  u32 first_slot_;  ///< This warp's, among the block's.
  Chunk first_[kSlots]{};
  Chunk next_{};
  u32 taken_ = 0;
  u32 slot_ = 0;
  u32 lap_ = 0;
};

/// Elsewhere the next chunk waits in registers, and more warps make up for the short look ahead.
class WeightLoads {
 public:
  HL_DEVICE explicit WeightLoads(const void* packed) : list_(packed) {}

  HL_DEVICE void start() { request(); }

  template <int kCount>
  HL_DEVICE void take(Tile (&tiles)[kChunkTiles + 1]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) tiles[i] = next_[i];
    request();
  }

  template <int kProduct>
  HL_DEVICE void refill() {}

 private:
  HL_DEVICE void request() {
    const auto chunk = list_.at(requested_++);
#pragma unroll
    for (u32 i = 0; i <= kChunkTiles; ++i) {
      if (i < chunk.tiles) next_[i] = load_fresh(chunk.first + i * kWarp + lane());
    }
  }

  ChunkList<1> list_;
  u32 requested_ = 0;
  Tile next_[kChunkTiles + 1]{};
};

using WeightSupply = Either<kHopper, WeightRing, WeightLoads>;

}  // namespace hl::fused
