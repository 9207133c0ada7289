#include <cmath>
#include <utility>

#include "graph/graph.hpp"
#include "hotloop/error.hpp"
#include "hotloop/layers.hpp"
#include "tensor/text.hpp"

namespace hl {

Linear::Linear(std::int64_t inputs, std::int64_t outputs, LinearOptions options)
    : inputs_(inputs), outputs_(outputs), options_(std::move(options)) {
  if (inputs < 1 || outputs < 1) throw ValueError(text(name(), ": both widths must be at least 1"));
  const Initializer usual = init::uniform(1.0F / std::sqrt(static_cast<float>(inputs)));
  if (!options_.weight_init) options_.weight_init = usual;
  if (!options_.bias_init) options_.bias_init = usual;
}

std::string Linear::name() const { return text("Linear(", inputs_, ", ", outputs_, ")"); }

LayerDescription Linear::description() const {
  return {"Linear", {static_cast<double>(inputs_), static_cast<double>(outputs_), has_bias() ? 1.0 : 0.0}};
}

std::vector<ParameterSpec> Linear::parameters() const {
  std::vector<ParameterSpec> specs{{"weight", {outputs_, inputs_}, options_.weight_init}};
  if (has_bias()) specs.push_back({"bias", {outputs_}, options_.bias_init});
  return specs;
}

graph::Value Linear::lower(graph::Graph& graph, const graph::Values& inputs) const {
  return graph.apply(graph::Product{.transposes_b = true}, inputs);
}

}  // namespace hl
