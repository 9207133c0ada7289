// The work of HashGrid.
#pragma once

#include "kernels/rows/fixed_point_sum.hpp"
#include "math/hash_grid.hpp"

namespace hl::rows {

/// Points on a grid, and the features that they get, or the gradient of those.
struct GridPoints {
  math::HashGrid grid;
  math::HashGrid::Orders orders;
  Floats x, features;

  /// Calls `body(first, weight)` for each corner of a point's cell, with its entry's first element.
  template <class Body>
  HL_FUNCTION void for_corners(i64 row, int level, Body body) const {
    const math::GridLevel own = grid.level[level];
    const auto cell = grid.cell(own, [&](int axis) { return x[row * grid.dimensions + axis]; }, orders);
    for (int corner = 0; corner < grid.corners(); ++corner)
      body(i64{own.first + grid.index(own, cell, corner)} * grid.features, grid.weight(cell, corner));
  }

  /// Has a fixed bound, so that an array of features can stay in registers.
  template <class Body>
  HL_FUNCTION void for_features(Body body) const {
    for (int f = 0; f < math::HashGrid::kMostFeatures; ++f) {
      if (f >= grid.features) break;
      body(f);
    }
  }
};

/// A column is a level.
struct GridFeatures : GridPoints {
  Floats table;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    group.for_columns(row, [&](i64 level, i64 at) {
      float sums[math::HashGrid::kMostFeatures]{};
      for_corners(row, static_cast<int>(level), [&](i64 first, float weight) {
        for_features([&](int f) { sums[f] += weight * table[first + f]; });
      });
      for_features([&](int f) { features.set(at * grid.features + f, sums[f]); });
    });
  }
};

/// The terms of the table's gradient. A part is a level, and a thread takes whole points.
struct GridTerms : GridPoints {
  [[nodiscard]] HL_FUNCTION Range elements(int level) const {
    const math::GridLevel own = grid.level[level];
    return {i64{own.first} * grid.features, i64{own.first + own.entries} * grid.features};
  }

  template <class Take>
  HL_FUNCTION void for_each(int level, Range rows, const Group& group, Take take) const {
    for (i64 row = rows.begin + group.lane; row < rows.end; row += group.lanes) {
      float upstream[math::HashGrid::kMostFeatures]{};
      for_features([&](int f) { upstream[f] = features[(row * grid.levels + level) * grid.features + f]; });
      for_corners(row, level, [&](i64 first, float weight) {
        for_features([&](int f) { take(first + f, weight * upstream[f]); });
      });
    }
  }
};

}  // namespace hl::rows
