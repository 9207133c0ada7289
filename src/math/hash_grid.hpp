// A multiresolution hash grid (Müller et al., 2022), indexed as in tiny-cuda-nn. Each level lays a grid over
// the unit cube, and gives a point the weighted sum of the table's entries at the corners of its cell.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

struct GridLevel {
  float scale;     ///< A coordinate x stands at x * scale + 0.5 among the vertices.
  u32 resolution;  ///< Vertices along an axis.
  u32 first;       ///< Its first entry in the table. This and the next are multiples of 8.
  u32 entries;     ///< A power of two, unless it is dense.
  bool dense;      ///< It has an entry for each vertex, and so needs no hash.

  bool operator==(const GridLevel&) const = default;
};

/// A cell along one axis: what its lower and upper vertex add to an index, and their weights.
struct GridSpan {
  u32 lower, upper;
  float lower_weight, upper_weight;
};

struct HashGrid {
  static constexpr int kMostDimensions = 4;
  static constexpr int kMostFeatures = 8;
  static constexpr int kMostLevels = 32;

  /// How often the result is differentiated along each axis.
  struct Orders {
    u8 along[kMostDimensions];

    bool operator==(const Orders&) const = default;
  };
  struct Cell {
    GridSpan spans[kMostDimensions];
  };

  i32 dimensions;
  i32 features;  ///< Of an entry: 1, 2, 4 or 8. The table has fewer than 2^31 numbers.
  i32 levels;
  bool smoothstep;
  GridLevel level[kMostLevels];

  bool operator==(const HashGrid&) const = default;

  [[nodiscard]] HL_FUNCTION constexpr i32 outputs() const { return levels * features; }
  [[nodiscard]] HL_FUNCTION constexpr i32 corners() const { return 1 << dimensions; }
  [[nodiscard]] HL_FUNCTION constexpr u32 entries() const {
    return level[levels - 1].first + level[levels - 1].entries;
  }
  /// Derivatives along one axis are zero beyond this order.
  [[nodiscard]] HL_FUNCTION constexpr int degree() const { return smoothstep ? 3 : 1; }

  /// The upper vertex's weight at the fraction t of a cell, or a derivative of that, up to the degree.
  [[nodiscard]] HL_FUNCTION float blend(float t, int order) const {
    if (!smoothstep) return order == 0 ? t : 1.0F;
    if (order == 0) return t * t * (3.0F - 2.0F * t);
    return order == 1 ? 6.0F * t * (1.0F - t) : order == 2 ? 6.0F - 12.0F * t : -12.0F;
  }

  /// The cell of the point whose coordinates `coordinate(axis)` gives. They are clamped to [0, 1]. One that
  /// is NaN or infinite gives NaN weights, and indices that are safe to use.
  template <class Coordinate>
  [[nodiscard]] HL_FUNCTION Cell cell(const GridLevel& own, Coordinate coordinate, Orders orders = {}) const {
    Cell result{};
    u32 stride = 1;
    for (int axis = 0; axis < kMostDimensions; ++axis) {
      if (axis >= dimensions) break;
      const float x = coordinate(axis);
      const float inside = x > 0.0F ? smaller(x, 1.0F) : 0.0F;
      const float position = fmaf(inside, own.scale, 0.5F);
      const auto vertex = static_cast<u32>(position);
      const int order = orders.along[axis];
      float weight = blend(position - static_cast<float>(vertex), order);
      for (int i = 0; i < order; ++i) weight *= inside == x ? own.scale : 0.0F;
      weight = fmaf(x, 0.0F, weight);
      const u32 prime = axis == 0 ? 1U : axis == 1 ? 2654435761U : axis == 2 ? 805459861U : 3674653429U;
      const u32 step = own.dense ? stride : prime;
      result.spans[axis] = {vertex * step, vertex * step + step, (order == 0 ? 1.0F : 0.0F) - weight, weight};
      stride *= own.resolution;
    }
    return result;
  }

  // Bit i of a corner says whether it has the upper vertex along axis i.

  /// Its entry, counted from the level's first.
  [[nodiscard]] HL_FUNCTION u32 index(const GridLevel& own, const Cell& around, int corner) const {
    u32 sum = 0;
    u32 hash = 0;
    for (int axis = 0; axis < kMostDimensions; ++axis) {
      if (axis >= dimensions) break;
      const u32 term = (corner >> axis & 1) != 0 ? around.spans[axis].upper : around.spans[axis].lower;
      sum += term;
      hash ^= term;
    }
    // The last cell may reach one vertex past the resolution, which leaves the sum below twice the entries.
    return !own.dense ? hash & (own.entries - 1) : sum < own.entries ? sum : sum - own.entries;
  }

  [[nodiscard]] HL_FUNCTION float weight(const Cell& around, int corner) const {
    float product = 1.0F;
    for (int axis = 0; axis < kMostDimensions; ++axis) {
      if (axis >= dimensions) break;
      product *=
          (corner >> axis & 1) != 0 ? around.spans[axis].upper_weight : around.spans[axis].lower_weight;
    }
    return product;
  }
};

}  // namespace hl::math
