// What the host and the kernels of the input stage agree on. The stage makes level 0 of a network whose
// inputs are looked up in tables, or joined from several parts. It leaves the features in memory, where the
// pass replaces them by their delta.
#pragma once

#include "fused/common/plan.hpp"
#include "math/hash_grid.hpp"

namespace hl::fused {

/// A few numbers that the stage makes of a row, with no table.
struct Copy {
  static constexpr int kLongest = 8;
  enum Kind : int {
    Features,
    Keys,  ///< Categories or coordinates, which stay in fp32.
    Fourier,
  };
  int kind;
  int column;  ///< These three are in the row, and among the features or the keys.
  int to;
  int count;
  // For Fourier features.
  int first;
  int inputs, frequencies;
  i64 offset;
};

/// An embedding's table, or one level of a hash grid.
struct Table {
  static constexpr int kKinds = 1 + 4 * math::HashGrid::kMostDimensions;
  static constexpr int kBlockElements = 1024;  ///< A block updates so many.

  int dimensions;  ///< 0 for an embedding.
  bool smoothstep;
  math::GridLevel level;  ///< An embedding has only its entries.
  int key, feature;       ///< Its first.
  int width;
  i64 offset;  ///< In the model's flat buffer.
  int group;   ///< Negative if it is frozen.
  bool is_sparse;
  i64 first_sum;  ///< These two count through the tables that learn.
  int first_block;

  [[nodiscard]] HL_FUNCTION constexpr i64 elements() const { return i64{level.entries} * width; }
  /// All that its code is compiled for.
  [[nodiscard]] HL_FUNCTION constexpr int kind() const {
    return dimensions == 0 ? 0 : 4 * dimensions - 3 + (smoothstep ? 2 : 0) + (level.dense ? 1 : 0);
  }
};

/// Two neighbouring columns of a table, or its odd last one.
struct ColumnPair {
  int table;
  int column;
};

/// The pairs that a launch takes. Each has `parts` blocks, or as many for each column.
struct PairRange {
  int first;
  int parts;
};

constexpr int kStageThreads = 256;
/// A block that works in global memory takes so many rows, with two threads to each.
constexpr int kDirectRows = 512;
/// One that holds a column of a table in shared memory has these threads, and room for these entries.
constexpr int kHoldingThreads = 1024;
constexpr int kMostHeldEntries = 32768;

}  // namespace hl::fused
