#include "reference_grid.hpp"

#include <algorithm>
#include <cmath>

namespace hl::test::reference {

double Grid::scale(std::int64_t level) const {
  return static_cast<double>(options.base_resolution) * std::pow(options.per_level_scale, level) - 1;
}

std::int64_t Grid::entries(std::int64_t level) const {
  const double vertices = std::pow(std::ceil(scale(level)) + 1, dimensions);
  return std::llround(std::min(8 * std::ceil(vertices / 8), std::pow(2, options.log2_hashmap_size)));
}

Shape Grid::table_shape() const {
  std::int64_t total = 0;
  for (std::int64_t level = 0; level < options.n_levels; ++level) total += entries(level);
  return {total, options.n_features_per_level};
}

void Grid::for_terms(const Array& points,
                     const std::function<void(std::int64_t, std::int64_t, double)>& visit) const {
  constexpr std::array<std::int64_t, 4> kPrimes{1, 2654435761, 805459861, 3674653429};
  const std::int64_t width = options.n_features_per_level;
  std::int64_t first = 0;
  for (std::int64_t level = 0; level < options.n_levels; first += entries(level++)) {
    const double side = std::ceil(scale(level)) + 1;
    const bool is_dense = std::pow(side, dimensions) <= static_cast<double>(entries(level));
    for (std::int64_t row = 0; row < points.shape[0]; ++row) {
      for (int corner = 0; corner < 1 << dimensions; ++corner) {
        double weight = 1;
        std::int64_t index = 0;
        for (int axis = 0; axis < dimensions; ++axis) {
          const double position = std::clamp(points.at(row, axis), 0.0, 1.0) * scale(level) + 0.5;
          const double vertex = std::floor(position) + (corner >> axis) % 2;
          const double nearness = 1 - std::abs(position - vertex);
          weight *= options.interpolation == Interpolation::Linear
                        ? nearness
                        : 3 * std::pow(nearness, 2) - 2 * std::pow(nearness, 3);
          index = is_dense ? index + std::llround(vertex * std::pow(side, axis))
                           : index ^ (std::llround(vertex) * kPrimes.at(axis));
        }
        for (std::int64_t i = 0; i < width; ++i)
          visit((row * options.n_levels + level) * width + i, (first + index % entries(level)) * width + i,
                weight);
      }
    }
  }
}

Array Grid::features(const Array& points, const Array& table) const {
  Array result = filled({points.shape[0], options.n_levels * options.n_features_per_level}, 0);
  for_terms(points, [&](std::int64_t output, std::int64_t element, double weight) {
    result.values[output] += weight * table.values[element];
  });
  return result;
}

Array Grid::table_gradient(const Array& points, const Array& upstream) const {
  Array result = filled(table_shape(), 0);
  for_terms(points, [&](std::int64_t output, std::int64_t element, double weight) {
    result.values[element] += weight * upstream.values[output];
  });
  return result;
}

Array Grid::points(Random& random, std::int64_t rows, double low, double high) const {
  const auto is_clear = [&](double x) {
    for (std::int64_t level = 0; level < options.n_levels; ++level) {
      if (std::abs(std::remainder(x * scale(level) + 0.5, 1)) < 1e-3 * scale(level)) return false;
    }
    return x != 0 && x != 1;
  };
  return mapped(filled({rows, dimensions}, 0), [&](double x) {
    while (!is_clear(x)) x = std::round(512 * random.real(low, high)) / 512;
    return x;
  });
}

}  // namespace hl::test::reference
