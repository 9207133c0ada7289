// A hash grid in float64, from tiny-cuda-nn's definition.
#pragma once

#include <functional>

#include "array.hpp"
#include "hotloop/input_layers.hpp"

namespace hl::test::reference {

struct Grid {
  std::int64_t dimensions;
  HashGridOptions options;

  [[nodiscard]] Shape table_shape() const;
  [[nodiscard]] Array features(const Array& points, const Array& table) const;
  [[nodiscard]] Array table_gradient(const Array& points, const Array& upstream) const;
  /// Random points at which fp32 is exact for small scales. They keep 0.001 from the faces of their cells.
  [[nodiscard]] Array points(Random& random, std::int64_t rows, double low = 0.0, double high = 1.0) const;

 private:
  [[nodiscard]] double scale(std::int64_t level) const;
  [[nodiscard]] std::int64_t entries(std::int64_t level) const;
  /// Calls `visit(output, element of the table, weight)` for each term of each output.
  void for_terms(const Array& points,
                 const std::function<void(std::int64_t, std::int64_t, double)>& visit) const;
};

}  // namespace hl::test::reference
