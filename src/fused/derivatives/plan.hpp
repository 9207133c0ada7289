// What the host and the kernel for objectives with derivatives agree on.
//
// A point goes through the network as several channels, which share the weights: for each call of the network
// its value, and one for each derivative, or sum of second derivatives, that the objective reads.
#pragma once

#include "fused/common/plan.hpp"

namespace hl::fused::derivatives {

/// A warp takes this many points at a time.
constexpr int kTilePoints = 8;

/// Some parameters, one for each feature of a hidden level.
struct Vector {
  int offset;  ///< In the flat buffers; negative if there are none.
  int stride;
  int length;
};

/// A chain of Linear layers, and what an objective needs of it. Layer l goes from level l to level l + 1, and
/// the levels between the first and the last are hidden.
struct Shapes {
  static constexpr int kMostLayers = 16;
  static constexpr int kMostEnds = 32;  ///< Inputs, and outputs.
  static constexpr int kWidest = 256;
  static constexpr int kMostChannels = 32;
  static constexpr int kMostParts = 16;
  static constexpr int kMostScalars = 128;

  int layers;
  int widths[kMostLayers + 1];
  int weight_offset[kMostLayers];
  int bias_offset[kMostLayers];  ///< Negative for none.
  bool has_fourier;  ///< The first layer is fixed: each frequency twice, the second a quarter turn on.
  int channels;
  u32 value_channels;  ///< A bit for each. Biases join these alone.
  int parts;           ///< Of the data set.
  int part_widths[kMostParts];
  int scalars;  ///< The parameters that the objective reads one by one, such as the last biases.
  int scalar_offset[kMostScalars];
  int parameter_count;  ///< Of the flat buffers.
};

/// A block takes `point_tiles` * 8 points at a time. The warps that share a tile of points deal out the tiles
/// of 16 features among them.
struct Plan : Shapes {
  int warps;
  int point_tiles;
  bool keeps_weights;  ///< Otherwise shared memory holds one layer's at a time.

  [[nodiscard]] HL_FUNCTION constexpr int threads() const { return warps * kWarp; }
  [[nodiscard]] HL_FUNCTION constexpr int points() const { return point_tiles * kTilePoints; }
  [[nodiscard]] HL_FUNCTION constexpr int groups() const { return warps / point_tiles; }
  [[nodiscard]] HL_FUNCTION constexpr int tiles(int level) const { return ceil_div(widths[level], kTile); }
  [[nodiscard]] HL_FUNCTION constexpr int warp_tiles(int level) const {
    return ceil_div(tiles(level), groups());
  }
  /// The widest hidden level, in whole tiles.
  [[nodiscard]] HL_FUNCTION constexpr int widest() const {
    int most = 0;
    for (int level = 1; level < layers; ++level) most = math::larger(most, tiles(level));
    return most * kTile;
  }
  /// The column of a row at which a part starts.
  [[nodiscard]] HL_FUNCTION constexpr int first_column(int part) const {
    int column = 0;
    for (int i = 0; i < part; ++i) column += part_widths[i];
    return column;
  }
  /// What the network gives for a point.
  [[nodiscard]] HL_FUNCTION constexpr int results() const { return channels * widths[layers]; }

  // The first and last layers and the biases need no tensor cores, and are held as vectors: the first layer's
  // columns, the biases, and the last layer's rows.

  [[nodiscard]] HL_FUNCTION constexpr int bias_vector(int layer) const { return widths[0] + layer; }
  [[nodiscard]] HL_FUNCTION constexpr int output_vector(int output) const {
    return bias_vector(layers - 1) + output;
  }
  [[nodiscard]] HL_FUNCTION constexpr int vectors() const { return output_vector(widths[layers]); }
  [[nodiscard]] HL_FUNCTION constexpr Vector vector(int index) const {
    if (index < widths[0]) return {weight_offset[0] + index, widths[0], widths[1]};
    const int layer = index - widths[0];
    if (layer < layers - 1) return {bias_offset[layer], 1, widths[layer + 1]};
    const int length = widths[layers - 1];
    return {weight_offset[layers - 1] + (index - output_vector(0)) * length, 1, length};
  }

  // Shared memory, in floats. Matrices have four more in a row than they need, which spreads the accesses of
  // products.cuh over all banks.

  [[nodiscard]] HL_FUNCTION constexpr int weight_stride(int layer) const { return tiles(layer) * kTile + 4; }
  [[nodiscard]] HL_FUNCTION constexpr int weight_floats(int layer) const {
    return tiles(layer + 1) * kTile * weight_stride(layer);
  }
  /// The room for the weights of the inner layers before that one.
  [[nodiscard]] HL_FUNCTION constexpr int weight_room(int end) const {
    int room = 0;
    for (int layer = 1; layer < end; ++layer)
      room = keeps_weights ? room + weight_floats(layer) : math::larger(room, weight_floats(layer));
    return room;
  }
  [[nodiscard]] HL_FUNCTION constexpr int level_stride() const { return widest() + 4; }
  [[nodiscard]] HL_FUNCTION constexpr int level_floats() const {
    return layers > 2 ? channels * points() * level_stride() : 0;
  }
  /// A row's columns, and then its weight.
  [[nodiscard]] HL_FUNCTION constexpr int row_stride() const { return (first_column(parts) + 1) | 1; }
  /// The gradients of the scalars, the loss and the rows' weights.
  [[nodiscard]] HL_FUNCTION constexpr int totals() const { return scalars + 2; }

  enum Region : int {
    Weights,     ///< [layer][output][input], in tf32.
    Levels,      ///< [2][channel][point][feature], in tf32.
    Vectors,     ///< [vector][feature]
    VectorSums,  ///< [point tile][vector][feature]: their gradients.
    Results,     ///< [group][result][point]: each group's share.
    Slopes,      ///< [result][point]: the results' gradients.
    Totals,      ///< [total][point]
    Rows,        ///< [2][point][column]
    Scalars,
    End,
  };
  [[nodiscard]] HL_FUNCTION constexpr int start(Region region) const {
    const int sizes[End]{weight_room(layers - 1),
                         2 * level_floats(),
                         vectors() * widest(),
                         point_tiles * vectors() * widest(),
                         groups() * results() * points(),
                         results() * points(),
                         totals() * points(),
                         2 * points() * row_stride(),
                         scalars};
    int floats = 0;
    for (int i = 0; i < region; ++i) floats += sizes[i];
    return floats;
  }
  [[nodiscard]] HL_FUNCTION constexpr int shared_bytes() const { return 4 * start(End); }
};

/// One tensor of the data set.
struct Part {
  enum Type : int { F32, BF16, I32, U8 };

  Matrix matrix;  ///< Without data, it stands for ones.
  Type type;
  float scale;
};

struct PassArguments {
  Part parts[Shapes::kMostParts];
  Part row_weights;
  bool follows_update;  ///< That kernel leaves the position and the data alone, so they need not wait for it.
  math::Batching batching;
  const math::StepState* state;
  const float* weights;
  float* block_gradients;  ///< [block][parameter]. What has no gradient is never written.
  float* block_losses;
  float* block_weights;  ///< The sums of the rows' weights.
};

}  // namespace hl::fused::derivatives
