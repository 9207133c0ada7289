// A model as the fused kernels see it: Linear layers, and the operations between them.
//
// Everything is cut into tiles of 16 features. Level 0 is the network's input, level i + 1 is the output of
// layer i, and the last level holds the outputs.
#pragma once

#include "math/random.hpp"

namespace hl::fused {

using math::ceil_div;
using math::i32;
using math::i64;
using math::u32;

constexpr int kMaxLayers = 9;
constexpr int kMaxVectors = 40;
constexpr int kMaxOps = 64;
constexpr int kTile = 16;

/// Something done to a level after its Linear. Its scalar struct is in the program's list of Functions.
struct Op {
  enum Kind : int {
    Activation,
    Dropout,
    RowFunction,
    Fork,  ///< The start of a Residual.
    Join,  ///< Its end.
  };
  int kind;
  int level;
  int setting;  ///< The word of Arguments::settings at which the struct lies.
  /// An Activation: whether its derivative needs the input. A RowFunction: how many vectors it has, a gain
  /// and then a bias.
  int needs;
  int other;  ///< A RowFunction's first vector, as a matrix; a Join's Fork.
};

/// The input stage, if `features` is not 0. See stage/plan.hpp.
struct StagePlan {
  static constexpr int kMostChunks = 128;

  int features;
  int keys;
  i64 sums;    ///< Elements of the tables that learn.
  int blocks;  ///< That update those.

  /// Features and keys each have a column of this many rows.
  [[nodiscard]] HL_FUNCTION static constexpr i64 stride(i64 rows) { return math::round_up<i64>(rows, 64); }
  /// The pieces in which the magnitudes of a feature's delta are added up.
  [[nodiscard]] HL_FUNCTION static constexpr int chunks(i64 rows) {
    return static_cast<int>(math::smaller<i64>(ceil_div<i64>(rows, 2048), kMostChunks));
  }

  // Where things lie in Arguments::stage, in bytes. First comes a unit for each feature: what 1 stands for in
  // its sums.

  [[nodiscard]] HL_FUNCTION constexpr i64 magnitudes_at() const { return i64{4} * features; }
  [[nodiscard]] HL_FUNCTION constexpr i64 keys_at(i64 rows) const {
    return math::round_up<i64>(magnitudes_at() + i64{4} * features * chunks(rows), 256);
  }
  [[nodiscard]] HL_FUNCTION constexpr i64 features_at(i64 rows) const {
    return keys_at(rows) + 4 * stride(rows) * keys;
  }
  [[nodiscard]] HL_FUNCTION constexpr i64 bytes(i64 rows) const {
    return features_at(rows) + 2 * stride(rows) * features;
  }
};

/// A "matrix" is a layer's weights and bias. After those come the vectors of the norms, each like a layer
/// with a bias and no inputs.
struct Network {
  int layers;
  int widths[kMaxLayers + 1];
  i64 weight_offset[kMaxLayers];              ///< In the model's flat buffer.
  i64 bias_offset[kMaxLayers + kMaxVectors];  ///< Negative for none.
  int weight_group[kMaxLayers];               ///< In StepState::groups; negative if it is frozen.
  int bias_group[kMaxLayers + kMaxVectors];
  int vectors;
  int vector_level[kMaxVectors];
  int op_count;
  Op ops[kMaxOps];
  int fourier_inputs;  ///< If not 0, level 0 holds the Fourier features of this many numbers.
  i64 fourier_offset;
  StagePlan stage;
  u32 inputs_first;  ///< A bit for each layer whose weights are [inputs, outputs], and not the reverse.

  /// The first layer that the deltas go back through.
  [[nodiscard]] HL_FUNCTION constexpr int first_transposed() const { return stage.sums > 0 ? 0 : 1; }
  [[nodiscard]] HL_FUNCTION constexpr int tiles(int level) const { return ceil_div(widths[level], kTile); }
  [[nodiscard]] HL_FUNCTION constexpr int most_tiles() const {
    int most = 0;
    for (int level = 0; level <= layers; ++level) most = math::larger(most, tiles(level));
    return most;
  }
  [[nodiscard]] HL_FUNCTION constexpr int matrices() const { return layers + vectors; }
  [[nodiscard]] HL_FUNCTION constexpr int level_of(int matrix) const {
    return matrix < layers ? matrix + 1 : vector_level[matrix - layers];
  }

  /// The tiles of weights in the layers below.
  [[nodiscard]] HL_FUNCTION constexpr int tiles_below(int layer) const {
    int total = 0;
    for (int i = 0; i < layer; ++i) total += tiles(i) * tiles(i + 1);
    return total;
  }

  /// A level's operations are those from this one up to the next level's.
  [[nodiscard]] HL_FUNCTION constexpr int first_op(int level) const {
    int op = 0;
    while (op < op_count && ops[op].level < level) ++op;
    return op;
  }
  [[nodiscard]] HL_FUNCTION constexpr int ops_on(int level) const {
    return first_op(level + 1) - first_op(level);
  }

  [[nodiscard]] HL_FUNCTION constexpr bool drops() const {
    for (int op = 0; op < op_count; ++op) {
      if (ops[op].kind == Op::Dropout) return true;
    }
    return false;
  }

  [[nodiscard]] HL_FUNCTION constexpr int last_group() const {
    int last = 0;
    for (int matrix = 0; matrix < matrices(); ++matrix)
      last = math::larger(last, math::larger(bias_group[matrix], matrix < layers ? weight_group[matrix] : 0));
    return last;
  }

  // The kernels read the weights from a packed bf16 copy, counted in tiles. First comes each matrix, as
  // [output tile][bias, input tiles...]; then, from first_transposed on, its transpose, as [input
  // tile][output tile].

  [[nodiscard]] HL_FUNCTION constexpr int columns(int matrix) const {
    return matrix < layers ? 1 + tiles(matrix) : 1;
  }
  [[nodiscard]] HL_FUNCTION constexpr int packed_start(int matrix) const {
    int total = 0;
    for (int i = 0; i < matrix; ++i) total += tiles(level_of(i)) * columns(i);
    return total;
  }
  [[nodiscard]] HL_FUNCTION constexpr int matrix_tiles() const { return packed_start(matrices()); }
  [[nodiscard]] HL_FUNCTION constexpr int transposed_start(int layer) const {
    return matrix_tiles() + math::larger(tiles_below(layer) - tiles_below(first_transposed()), 0);
  }
  [[nodiscard]] HL_FUNCTION constexpr int packed_tiles() const { return transposed_start(layers); }
  /// The pieces of the gradient whose lengths are noted: each tile, then each block of the stage's tables.
  [[nodiscard]] HL_FUNCTION constexpr int lengths() const { return matrix_tiles() + stage.blocks; }

  // The rows phase saves each layer's input, then each matrix's delta, for the weights phase.

  [[nodiscard]] HL_FUNCTION constexpr int saved_input(int layer) const {
    int total = 0;
    for (int i = 0; i < layer; ++i) total += tiles(i);
    return total;
  }
  [[nodiscard]] HL_FUNCTION constexpr int saved_delta(int matrix) const {
    int total = saved_input(layers);
    for (int i = 0; i < matrix; ++i) total += tiles(level_of(i));
    return total;
  }
  [[nodiscard]] HL_FUNCTION constexpr int saved_tiles() const { return saved_delta(matrices()); }
};

struct SeededDropout {
  math::Dropout dropout;
  math::u64 seed;
};

}  // namespace hl::fused
