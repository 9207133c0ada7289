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
  [[nodiscard]] HL_FUNCTION constexpr int shared_bytes() const {
    return warps * patch_rows * patch_columns * 2 * kTileBytes;
  }
};

/// The stream schedule: a block holds all the weights, and each warp takes `stack` * 16 rows at a time.
struct StreamPlan {
  Network network;
  bool trains;
  int warps;
  int stack;
  int blocks_per_multiprocessor;
  bool by_groups = false;     ///< Otherwise each warp makes its own products.
  int learners = 0;           ///< Further warps, which hold the gradients if groups make them.
  bool keeps_values = false;  ///< For the way back, in registers. Otherwise it reads them from shared memory.

  [[nodiscard]] HL_FUNCTION constexpr int rows() const { return warps * stack * kTile; }
  [[nodiscard]] HL_FUNCTION constexpr int all_warps() const { return warps + learners; }

  /// A group's product is 64 high, so it makes the gradient of a few outputs transposed.
  [[nodiscard]] HL_FUNCTION constexpr bool is_flipped(int layer) const {
    return by_groups && layer + 1 == network.layers && network.tiles(layer + 1) == 1;
  }

  /// The warps, or the groups, form a grid over a layer's gradient.
  struct Share {
    int down, across;
    int height, width;  ///< The tiles of which a warp holds the sums.
  };
  /// The one with the fewest sums for a warp to hold, then the fewest tiles to load.
  [[nodiscard]] HL_FUNCTION constexpr Share share(int layer) const {
    const int together = by_groups ? kGroupWarps : 1;
    const int height = ceil_div(network.tiles(is_flipped(layer) ? layer : layer + 1), together);
    const int width = network.tiles(is_flipped(layer) ? layer + 1 : layer);
    const auto cost = [this](Share own) {
      return 100 * own.height * own.width + (by_groups ? 50 : 3) * own.height + 2 * own.width;
    };
    const int holders = learners > 0 ? learners : warps;
    Share best{};
    for (int down = 1; down * together <= holders; down *= 2) {
      const int across = holders / together / down;
      const Share own{down, across, ceil_div(height, down), ceil_div(width, across)};
      if (down == 1 || cost(own) < cost(best)) best = own;
    }
    return best;
  }

  // A thread's registers.

  [[nodiscard]] HL_FUNCTION constexpr int gradient_registers() const {
    int sums = 0;
    for (int layer = 0; trains && layer < network.layers; ++layer) {
      const Share own = share(layer);
      sums += is_flipped(layer) ? 4 * (own.height + 1) * ceil_div(network.widths[layer + 1], 8)
                                : own.height * (8 * own.width + 4);
    }
    return sums;
  }
  [[nodiscard]] HL_FUNCTION constexpr int registers_at_launch() const {
    return math::smaller(kMultiprocessorRegisters / (blocks_per_multiprocessor * all_warps() * kWarp) / 8 * 8,
                         255);
  }
  /// A group's sums start at register 24, and the last two are the compiler's.
  [[nodiscard]] HL_FUNCTION constexpr int learner_registers() const {
    if (learners == 0) return 0;
    return math::larger(math::round_up(gradient_registers() + 26, 8), registers_at_launch());
  }
  /// What is left for the rows.
  [[nodiscard]] HL_FUNCTION constexpr int carrier_registers() const {
    if (learners == 0) return registers_at_launch() - gradient_registers();
    return registers_at_launch() -
           math::round_up(ceil_div((learner_registers() - registers_at_launch()) * learners, warps), 8);
  }

  // Where things lie in a block's shared memory, in bytes. The packed matrices come first.

  [[nodiscard]] HL_FUNCTION constexpr int level_bytes(int tiles) const {
    return trains ? tiles * warps * stack * kTileBytes : 0;
  }
  /// Groups find eight columns of ones before each layer's inputs.
  [[nodiscard]] HL_FUNCTION constexpr int ones_bytes() const { return by_groups ? level_bytes(1) / 2 : 0; }
  [[nodiscard]] HL_FUNCTION constexpr int values_at(int level) const {
    int at = network.matrix_tiles() * kTileBytes + math::smaller(level + 1, network.layers) * ones_bytes();
    for (int i = 0; i < level; ++i) {
      const int values = i < network.layers ? network.tiles(i) : 0;
      at += level_bytes(by_groups || i < 2 ? values : math::larger(values, network.tiles(i - 1)));
    }
    return at;
  }
  /// Where the warps add to the gradients as they go, a delta takes the place of the level above its own.
  [[nodiscard]] HL_FUNCTION constexpr int delta_at(int level) const {
    return by_groups ? values_at(network.layers) + level_bytes(network.saved_input(level) - network.tiles(0))
                     : values_at(level + 1);
  }
  /// Of a hidden level's activation, if they cannot be had from its outputs.
  [[nodiscard]] HL_FUNCTION constexpr int slopes_at(int level) const {
    if (by_groups) return delta_at(level);
    int at = delta_at(network.layers + 1);
    for (int i = 1; i < level; ++i) at += level_bytes(network.ops[i - 1].needs * network.tiles(i));
    return at;
  }
  [[nodiscard]] HL_FUNCTION constexpr int shared_bytes() const {
    int end = math::larger(slopes_at(network.layers), delta_at(network.layers + 1));
    for (int layer = 0; by_groups && layer < network.layers; ++layer) {
      // A group's share may reach past its operands.
      const Share own = share(layer);
      const int high = level_bytes(own.down * own.height * kGroupWarps);
      const int wide = level_bytes(own.across * own.width);
      end = math::larger(end, is_flipped(layer)
                                  ? values_at(layer) + high
                                  : math::larger(delta_at(layer + 1) + high, values_at(layer) + wide));
    }
    return end;
  }
};

/// Warps that add up the blocks' partial gradients of one tile, after the stream kernel.
constexpr int kGatherWarps = 16;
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

  void* workspace;  ///< Saved tiles, as [feature tile][row tile]; or each stream block's gradients.
  int parts;        ///< The row tiles, or the stream blocks.
  float* losses;    ///< A sum from each warp; then, if rows have weights, as many sums of those.
  int loss_count;
  void* spill;
  float* outputs;
  void* stage;
  math::u64* sums;  ///< Of the gradients of the stage's tables. They are zero between steps.

  // For a program that keeps its gradients.
  float* gradients;  ///< Flat, like the weights.
  float* lengths;    ///< Of each piece of those, squared.
  float clip_norm;

  u32 settings[kSettingWords];  ///< The structs of the loss, at word 0, and of the operations.
  math::Expansion expansion;
};

}  // namespace hl::fused
