#include "hotloop/input_layers.hpp"

#include "graph/graph.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {

FourierFeatures::FourierFeatures(std::int64_t inputs, std::int64_t frequencies, double scale)
    : inputs_(inputs), count_(frequencies), scale_(scale) {
  for (const std::int64_t width : {inputs, frequencies}) {
    require_setting(width >= 1 && width <= (1 << 24), "FourierFeatures", "each width", "from 1 to 2^24",
                    static_cast<double>(width));
  }
  positive_setting("FourierFeatures", "the scale", scale);
}

std::string FourierFeatures::name() const { return text("FourierFeatures(", inputs_, ", ", count_, ")"); }

LayerDescription FourierFeatures::description() const {
  return {"FourierFeatures", {static_cast<double>(inputs_), static_cast<double>(count_), scale_}};
}

std::vector<ParameterSpec> FourierFeatures::parameters() const {
  return {{"frequencies", {count_, inputs_}, init::normal(scale_), Role::Fixed}};
}

graph::Value FourierFeatures::lower(graph::Graph& graph, const graph::Values& inputs) const {
  return graph.apply(graph::Fourier{}, inputs);
}

}  // namespace hl
