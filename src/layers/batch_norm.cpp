#include "hotloop/norms.hpp"

#include "graph/graph.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {

BatchNorm::BatchNorm(std::int64_t width, BatchNormOptions options) : width_(width), options_(options) {
  require_setting(width >= 1, "BatchNorm", "the width", "at least 1", static_cast<double>(width));
  positive_setting("BatchNorm", "eps", options.eps);
  require_setting(options.momentum >= 0.0 && options.momentum <= 1.0, "BatchNorm", "momentum", "from 0 to 1",
                  options.momentum);
}

std::string BatchNorm::name() const { return text("BatchNorm(", width_, ")"); }
LayerDescription BatchNorm::description() const {
  return {"BatchNorm", {static_cast<double>(width_), options_.eps, options_.momentum}};
}

std::vector<ParameterSpec> BatchNorm::parameters() const {
  return {{"weight", {width_}, init::constant(1)},
          {"bias", {width_}, init::constant(0)},
          {"running_mean", {width_}, init::constant(0), Role::Tracked},
          {"running_var", {width_}, init::constant(1), Role::Tracked}};
}

graph::Value BatchNorm::lower(graph::Graph& graph, const graph::Values& inputs) const {
  return graph.apply(graph::BatchNormalize{options_.eps, options_.momentum}, inputs);
}

}  // namespace hl
