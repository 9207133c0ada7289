// What the host and the fused kernels agree on. The kernels are compiled for one Plan, so to them all of this
// is constant; the host runs the same functions to size buffers and launches.
#pragma once

#include "fused/common/network.hpp"
#include "math/expansion.hpp"
#include "math/step_state.hpp"

namespace hl::fused {

constexpr int kWarp = 32;
constexpr int kMultiprocessorRegisters = 65536;
constexpr int kTileBytes = kTile * kTile * 2;
/// The rows schedule works on strips of 16 features by 8 rows.
constexpr int kStripRows = 8;
constexpr int kStripBytes = kTileBytes / 2;

/// On Hopper, so many warps make a product together, and this many tiles of its width at a time.
constexpr int kGroupWarps = 4;
constexpr int kStretchTiles = 4;

using math::TypeList;

/// The rows phase: a cluster of blocks takes `strips` * 8 rows through a chain of products, first one for
/// each layer, then one back through each. The first layer needs that only if tables before it learn.
struct RowsPlan {
  static constexpr int kChunkTiles = 8;  ///< Weights arrive in chunks of this many tiles, and a bias.
  static constexpr int kChunkBytes = (kChunkTiles + 1) * kTileBytes;
  static constexpr int kMostChunks = 64;  ///< In all the rings of a block; more would not fit anyway.

  Network network;
  bool trains;
  int cluster;
  int warps;
  int strips;
  int ring;          ///< Chunks that each warp has in flight to shared memory; 0 before Hopper.
  bool spills;       ///< The input and the outputs are too wide for shared memory, and use global memory.
  int split_levels;  ///< A bit for each.
  /// A bit for each level whose delta the weights phase is told of. The layer that reads that level, and
  /// those above it, are then done with.
  int signals = 0;
  static_assert(kMaxLayers <= math::StepState::kSignals);

  [[nodiscard]] HL_FUNCTION constexpr int rows() const { return strips * kStripRows; }
  [[nodiscard]] HL_FUNCTION constexpr int products() const {
    return trains ? 2 * network.layers - network.first_transposed() : network.layers;
  }
  [[nodiscard]] HL_FUNCTION constexpr bool is_forward(int product) const { return product < network.layers; }
  /// The level whose values, or whose delta, a product makes.
  [[nodiscard]] HL_FUNCTION constexpr int made(int product) const {
    return is_forward(product) ? product + 1 : 2 * network.layers - 1 - product;
  }
  /// The tiles that a product sums over.
  [[nodiscard]] HL_FUNCTION constexpr int depth(int product) const {
    return network.tiles(made(product) + (is_forward(product) ? -1 : 1));
  }

  /// Whether the blocks of a cluster divide a level's tiles and exchange the results. Otherwise each computes
  /// them all.
  [[nodiscard]] HL_FUNCTION constexpr bool is_split(int level) const {
    return (split_levels >> level) % 2 == 1;
  }
  [[nodiscard]] HL_FUNCTION constexpr int block_tiles(int level) const {
    return is_split(level) ? ceil_div(network.tiles(level), cluster) : network.tiles(level);
  }

  /// The first level to signal once the deltas have gone back through a layer; 0 for none.
  [[nodiscard]] HL_FUNCTION constexpr int signal_after(int layer) const {
    while (layer > 0 && (signals >> layer) % 2 == 0) --layer;
    return layer;
  }

  /// The most chunks of weights that any warp reads, from one product on.
  [[nodiscard]] HL_FUNCTION constexpr int warp_chunks(int first_product) const {
    int total = 0;
    for (int p = first_product; p < products(); ++p)
      total += ceil_div(block_tiles(made(p)), warps) * ceil_div(depth(p), kChunkTiles);
    return total;
  }

  /// Results wait for the next product in one of five buffers. Split ones take turns at 0 and 1, and the
  /// others at 2 and 3: a warp cannot start on a buffer's next use before all its readers have passed on
  /// their own results. Buffer 4 holds an unsplit delta of the outputs.
  [[nodiscard]] HL_FUNCTION constexpr int buffer_of(int product) const {
    const auto kind = [this](int p) { return is_split(made(p)) ? 0 : made(p) == network.layers ? 4 : 2; };
    int earlier = 0;
    for (int p = 0; p < product; ++p) earlier += kind(p) == kind(product) ? 1 : 0;
    return kind(product) + earlier % 2;
  }

  // Where things lie in a block's shared memory, in bytes.

  [[nodiscard]] HL_FUNCTION constexpr int level_bytes(int tiles) const {
    return tiles * strips * kStripBytes;
  }
  static constexpr int kProductMailboxesAt = 0;
  static constexpr int kRingMailboxesAt = 256;
  static constexpr int kTalliesAt = kRingMailboxesAt + 8 * kMostChunks;
  [[nodiscard]] HL_FUNCTION constexpr int ring_at() const { return kTalliesAt + 2 * warps * rows() * 8; }
  /// A row function's fp32 operands wait here while its row is added up.
  [[nodiscard]] HL_FUNCTION constexpr int stash_at() const { return ring_at() + warps * ring * kChunkBytes; }
  /// A strip a tile, in which an operation keeps what it needs later.
  [[nodiscard]] HL_FUNCTION constexpr int kept_at(int op) const {
    int stash = 0;
    int at = stash_at();
    for (int i = 0; i < network.op_count; ++i) {
      const Op& own = network.ops[i];
      const int bytes = level_bytes(block_tiles(own.level));
      if (own.kind == Op::RowFunction) stash = math::larger(stash, 2 * bytes);
      if (i < op &&
          (own.kind == Op::Fork || (trains && (own.kind == Op::Activation || own.kind == Op::RowFunction))))
        at += bytes;
    }
    return at + stash;
  }
  [[nodiscard]] HL_FUNCTION constexpr int vector_bytes(int matrix) const {
    return math::round_up(4 * network.widths[network.level_of(matrix)], kTileBytes);
  }
  [[nodiscard]] HL_FUNCTION constexpr int vector_at(int matrix) const {
    int at = kept_at(network.op_count);
    for (int i = network.layers; i < matrix; ++i) at += vector_bytes(i);
    return at;
  }
  [[nodiscard]] HL_FUNCTION constexpr int buffer_at(int buffer) const {
    int at = vector_at(network.matrices());
    for (int b = 0; b < buffer; ++b) {
      int widest = 0;
      for (int p = 0; p + 1 < products(); ++p) {
        if (buffer_of(p) == b) widest = math::larger(widest, network.tiles(made(p)));
      }
      at += level_bytes(widest);
    }
    return at;
  }
  /// The parts that grow with the input and output widths: the input, buffer 4, and fp32 targets or logits.
  [[nodiscard]] HL_FUNCTION constexpr int output_delta_at() const { return level_bytes(network.tiles(0)); }
  [[nodiscard]] HL_FUNCTION constexpr int output_floats_at() const {
    return output_delta_at() +
           (trains && !is_split(network.layers) ? level_bytes(block_tiles(network.layers)) : 0);
  }
  [[nodiscard]] HL_FUNCTION constexpr int ends_bytes() const {
    return output_floats_at() + (trains ? 2 * level_bytes(block_tiles(network.layers)) : 0);
  }
  [[nodiscard]] HL_FUNCTION constexpr int shared_bytes() const {
    return buffer_at(4) + (spills ? 0 : ends_bytes());
  }
};

/// The weights phase: a block takes a patch of one layer's packed matrix, and its warps divide the batch.
struct WeightsPlan {
  int patch_rows;
  int patch_columns;
  int warps;

  [[nodiscard]] HL_FUNCTION constexpr int patches_below(const Network& network, int matrix) const {
    int total = 0;
    for (int i = 0; i < matrix; ++i) {
      total += ceil_div(network.tiles(network.level_of(i)), patch_rows) *
               ceil_div(network.columns(i), patch_columns);
    }
    return total;
  }
  /// Each group's rates follow the warps' sums in shared memory.
  [[nodiscard]] HL_FUNCTION constexpr int rates_at() const {
    return warps * patch_rows * patch_columns * 2 * kTileBytes;
  }
  [[nodiscard]] HL_FUNCTION constexpr int shared_bytes() const {
    return rates_at() + math::kMaxGroups * static_cast<int>(sizeof(math::Rates));
  }
};

/// The most warps of a block that each hold a tile of parameters.
constexpr int kTileWarps = 4;

struct Matrix {
  const void* data;
  i64 row_stride;
  i64 column_stride;
};

/// The first parameter of every fused kernel. Those that update also take the rule and the schedule.
struct Arguments {
  static constexpr int kSettingWords = 96;

  Matrix inputs;
  Matrix targets;
  Matrix row_weights;
  float input_scale;
  math::Batching batching;
  math::StepState* state;
  int step;  ///< Counted from the state's origin.

  float* weights;
  float* slots;  ///< The rule's, then the moving average.
  i64 parameter_count;
  void* packed;

  void* workspace;  ///< Saved tiles, as [feature tile][row tile]; or the parts of the stream's gradient.
  int parts;        ///< The row tiles, or those parts.
  float* losses;    ///< A sum from each warp; then, if rows have weights, as many sums of those.
  int loss_count;
  void* spill;  ///< What has no room in shared memory.
  float* outputs;
  void* stage;
  math::u64* sums;  ///< Of the gradients of the stage's tables. They are zero between steps.

  // For a program that keeps its gradients.
  float* gradients;  ///< Flat, like the weights.
  float* lengths;    ///< Of each piece of those, squared.
  float clip_norm;

  u32 settings[kSettingWords];  ///< The structs of the loss, at word 0, and of the operations.
  math::Expansion expansion;
  i64 slab_first, slab_end;  ///< The rows of the batch that a stream kernel takes.
};

}  // namespace hl::fused
