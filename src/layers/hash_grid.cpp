#include "hotloop/input_layers.hpp"

#include <bit>
#include <cmath>

#include "graph/graph.hpp"
#include "hotloop/error.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

void check_grid_settings(std::int64_t dimensions, const HashGridOptions& options) {
  const auto require = [](const char* setting, std::int64_t value, std::int64_t least, std::int64_t most) {
    require_setting(value >= least && value <= most, "HashGrid", setting, text("from ", least, " to ", most),
                    static_cast<double>(value));
  };
  require("the number of dimensions", dimensions, 1, math::HashGrid::kMostDimensions);
  require("n_levels", options.n_levels, 1, math::HashGrid::kMostLevels);
  require("log2_hashmap_size", options.log2_hashmap_size, 3, 30);
  require("base_resolution", options.base_resolution, 1, 1 << 30);
  const auto features = static_cast<std::uint64_t>(options.n_features_per_level);
  require_setting(std::has_single_bit(features) && features <= math::HashGrid::kMostFeatures, "HashGrid",
                  "n_features_per_level", "1, 2, 4 or 8", static_cast<double>(options.n_features_per_level));
  require_setting(options.per_level_scale >= 1.0 && std::isfinite(options.per_level_scale), "HashGrid",
                  "per_level_scale", "finite and at least 1", options.per_level_scale);
}

/// It calls no `pow`, whose last bit differs between machines, so a saved table fits everywhere.
math::HashGrid grid_with(std::int64_t dimensions, const HashGridOptions& options) {
  check_grid_settings(dimensions, options);
  math::HashGrid grid{static_cast<int>(dimensions),
                      static_cast<int>(options.n_features_per_level),
                      static_cast<int>(options.n_levels),
                      options.interpolation == Interpolation::Smoothstep,
                      {}};
  const std::int64_t most = std::int64_t{1} << options.log2_hashmap_size;
  auto fineness = static_cast<double>(options.base_resolution);
  std::int64_t first = 0;
  for (int i = 0; i < grid.levels; ++i) {
    if (fineness > 0x1p30) {
      throw ValueError(text("HashGrid: level ", i, " has a resolution of ", fineness,
                            ", past the limit of 2^30; lower n_levels or per_level_scale"));
    }
    const auto scale = static_cast<float>(fineness - 1.0);
    const std::int64_t resolution = static_cast<std::int64_t>(std::ceil(scale)) + 1;
    std::int64_t vertices = 1;
    for (int axis = 0; axis < grid.dimensions && vertices <= most; ++axis) vertices *= resolution;
    const std::int64_t entries = std::min(math::round_up<std::int64_t>(vertices, 8), most);
    grid.level[i] = {scale, static_cast<math::u32>(resolution), static_cast<math::u32>(first),
                     static_cast<math::u32>(entries), vertices <= most};
    first += entries;
    fineness *= options.per_level_scale;
  }
  if (first * grid.features >= std::int64_t{1} << 31U) {
    throw ValueError(text("HashGrid: the table has ", first * grid.features,
                          " parameters, but must have fewer than 2^31; lower log2_hashmap_size"));
  }
  return grid;
}

}  // namespace

HashGrid::HashGrid(std::int64_t dimensions, HashGridOptions options)
    : dimensions_(dimensions), options_(options) {
  static_cast<void>(grid_with(dimensions, options));
}

std::string HashGrid::name() const {
  return text("HashGrid(", dimensions_, ", ", output_width(dimensions_), ")");
}

LayerDescription HashGrid::description() const {
  const auto number = [](auto value) { return static_cast<double>(value); };
  return {"HashGrid",
          {number(dimensions_), number(options_.n_levels), number(options_.n_features_per_level),
           number(options_.log2_hashmap_size), number(options_.base_resolution), options_.per_level_scale,
           number(options_.interpolation)}};
}

std::int64_t HashGrid::output_width(std::int64_t /*input_width*/) const {
  return options_.n_levels * options_.n_features_per_level;
}

std::vector<ParameterSpec> HashGrid::parameters() const {
  const math::HashGrid grid = grid_with(dimensions_, options_);
  return {{"weight", {grid.entries(), grid.features}, init::uniform(1e-4)}};
}

graph::Value HashGrid::lower(graph::Graph& graph, const graph::Values& inputs) const {
  return graph.apply(graph::GridLookup{grid_with(dimensions_, options_)}, inputs);
}

}  // namespace hl
