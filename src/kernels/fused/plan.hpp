// What the host and the fused kernels agree on. The kernels are compiled for one Plan, so to them all of this
// is constant; the host runs the same functions to size buffers and launches.
//
// Everything is cut into tiles of 16 features. Level 0 is the network's input, level i + 1 is the output of
// layer i, and the last level holds the outputs.
#pragma once

#include "math/step_state.hpp"

namespace hl::fused {

using math::ceil_div;
using math::i32;
using math::i64;
using math::u32;

constexpr int kMaxLayers = 9;
constexpr int kWarp = 32;
constexpr int kTile = 16;
constexpr int kTileBytes = kTile * kTile * 2;
/// The rows schedule works on strips of 16 features by 8 rows.
constexpr int kStripRows = 8;
constexpr int kStripBytes = kTileBytes / 2;

template <class... Types>
struct TypeList {};

struct Network {
  int layers;
  int widths[kMaxLayers + 1];
  i64 weight_offset[kMaxLayers];  ///< In the model's flat buffer.
  i64 bias_offset[kMaxLayers];    ///< Negative for none.

  [[nodiscard]] HL_FUNCTION constexpr int tiles(int level) const { return ceil_div(widths[level], kTile); }
  [[nodiscard]] HL_FUNCTION constexpr int tiles_below(int level) const {
    int total = 0;
    for (int i = 0; i < level; ++i) total += tiles(i);
    return total;
  }

  // The kernels read the weights from a packed bf16 copy, counted in tiles. First comes each layer's matrix,
  // as [output tile][bias, input tiles...]; then, from layer 1 on, its transpose, as [input tile][output
  // tile].

  [[nodiscard]] HL_FUNCTION constexpr int columns(int layer) const { return 1 + tiles(layer); }
  [[nodiscard]] HL_FUNCTION constexpr int packed_start(int layer) const {
    int total = 0;
    for (int i = 0; i < layer; ++i) total += tiles(i + 1) * columns(i);
    return total;
  }
  [[nodiscard]] HL_FUNCTION constexpr int transposed_start(int layer) const {
    int total = packed_start(layers);
    for (int i = 1; i < layer; ++i) total += tiles(i) * tiles(i + 1);
    return total;
  }
  [[nodiscard]] HL_FUNCTION constexpr int matrix_tiles() const { return packed_start(layers); }
  [[nodiscard]] HL_FUNCTION constexpr int packed_tiles() const { return transposed_start(layers); }

  // The rows phase saves each layer's input, then each layer's delta, for the weights phase.

  [[nodiscard]] HL_FUNCTION constexpr int saved_input(int layer) const { return tiles_below(layer); }
  [[nodiscard]] HL_FUNCTION constexpr int saved_delta(int layer) const {
    return tiles_below(layers) + tiles_below(layer + 1) - tiles(0);
  }
  [[nodiscard]] HL_FUNCTION constexpr int saved_tiles() const { return saved_delta(layers); }
};

/// The rows phase: a cluster of blocks takes `strips` * 8 rows through a chain of products, first one for
/// each layer, then one back through each layer but the first.
struct RowsPlan {
  static constexpr int kChunkTiles = 8;  ///< Weights arrive in chunks of this many tiles, and a bias.
  static constexpr int kChunkBytes = (kChunkTiles + 1) * kTileBytes;
  static constexpr int kMostChunks = 64;  ///< In all the rings of a block; more would not fit anyway.

  Network network;
  bool trains;
  bool takes_labels;
  int cluster;
  int warps;
  int strips;
  int ring;     ///< Chunks that each warp has in flight.
  bool spills;  ///< The input and the outputs are too wide for shared memory, and use global memory.

  [[nodiscard]] HL_FUNCTION constexpr int rows() const { return strips * kStripRows; }
  [[nodiscard]] HL_FUNCTION constexpr int products() const {
    return trains ? 2 * network.layers - 1 : network.layers;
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
  /// them all, which is quicker for small products, and which a softmax needs.
  [[nodiscard]] HL_FUNCTION constexpr bool is_split(int level) const {
    constexpr int kWorthExchanging = 48;
    const bool last = level == network.layers;
    if (cluster == 1 || network.tiles(level) < cluster || (last && (takes_labels || spills))) return false;
    const int deepest = math::larger(network.tiles(level - 1), last ? 0 : network.tiles(level + 1));
    return network.tiles(level) * deepest > kWorthExchanging;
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
  static constexpr int kSoftmaxAt = kRingMailboxesAt + 8 * kMostChunks;
  [[nodiscard]] HL_FUNCTION constexpr int ring_at() const { return kSoftmaxAt + warps * rows() * 8; }
  [[nodiscard]] HL_FUNCTION constexpr int slopes_at(int level) const {
    int at = ring_at() + warps * ring * kChunkBytes;
    for (int i = 1; trains && i < level; ++i) at += level_bytes(block_tiles(i));
    return at;
  }
  [[nodiscard]] HL_FUNCTION constexpr int buffer_at(int buffer) const {
    int at = slopes_at(network.layers);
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

  [[nodiscard]] HL_FUNCTION constexpr int patches_below(const Network& network, int layer) const {
    int total = 0;
    for (int i = 0; i < layer; ++i) {
      total += ceil_div(network.tiles(i + 1), patch_rows) * ceil_div(network.columns(i), patch_columns);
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

  [[nodiscard]] HL_FUNCTION constexpr int rows() const { return warps * stack * kTile; }

  /// The warps form a grid over a layer's gradient; this many lie along its outputs. The choice is the one
  /// with the fewest sums for a warp to hold, then the fewest tiles to load.
  [[nodiscard]] HL_FUNCTION constexpr int warps_down(int layer) const {
    int best = 1;
    int best_cost = 0;
    for (int down = 1; down <= warps; down *= 2) {
      const int outputs = ceil_div(network.tiles(layer + 1), down);
      const int inputs = ceil_div(network.tiles(layer), warps / down);
      const int cost = 100 * outputs * inputs + 3 * outputs + 2 * inputs;
      if (down == 1 || cost < best_cost) {
        best = down;
        best_cost = cost;
      }
    }
    return best;
  }
  [[nodiscard]] HL_FUNCTION constexpr int own_outputs(int layer) const {
    return ceil_div(network.tiles(layer + 1), warps_down(layer));
  }
  [[nodiscard]] HL_FUNCTION constexpr int own_inputs(int layer) const {
    return ceil_div(network.tiles(layer), warps / warps_down(layer));
  }

  // Where things lie in a block's shared memory, in bytes. The packed matrices come first.

  /// Buffer i holds the block's rows of level i on the way up, and the delta of level i - 1 on the way down.
  [[nodiscard]] HL_FUNCTION constexpr int buffer_at(int buffer) const {
    int tiles = network.matrix_tiles();
    for (int i = 0; trains && i < buffer; ++i) {
      tiles += warps * stack *
               math::larger(i < network.layers ? network.tiles(i) : 0, i >= 2 ? network.tiles(i - 1) : 0);
    }
    return tiles * kTileBytes;
  }
  [[nodiscard]] HL_FUNCTION constexpr int shared_bytes() const { return buffer_at(network.layers + 2); }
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
  Matrix inputs;
  Matrix targets;
  float input_scale;
  math::Batching batching;
  math::StepState* state;
  int step;  ///< Counted from the state's origin.

  float* weights;
  float* slots;
  i64 parameter_count;
  void* packed;

  void* workspace;  ///< Saved tiles, as [feature tile][row tile]; or each stream block's gradients.
  int parts;        ///< The row tiles, or the stream blocks.
  float* losses;    ///< A sum from each warp.
  int loss_count;
  void* spill;
  float* outputs;
};

}  // namespace hl::fused
