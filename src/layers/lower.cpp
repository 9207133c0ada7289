#include "layers/lower.hpp"

#include <algorithm>

#include "graph/passes.hpp"
#include "hotloop/error.hpp"
#include "layers/traced.hpp"
#include "tensor/text.hpp"

namespace hl {

graph::Value declare_parameter(graph::Graph& graph, const ParameterSpec& spec) {
  const graph::Value value = graph.parameters.emplace_back(graph.declare({spec.shape}));
  if (spec.role == Role::Tracked) graph.tracked.push_back(value);
  return value;
}

graph::Value lower_layer(graph::Graph& graph, const Layer& layer, graph::Values inputs) {
  if (!layer.wants_exact_input()) inputs[0] = graph::rounded({graph, inputs[0]}).value;
  const auto* built_in = dynamic_cast<const detail::BuiltIn*>(&layer);
  return built_in != nullptr ? built_in->lower(graph, inputs) : graph.apply(graph::Opaque{&layer}, inputs);
}

std::optional<std::int64_t> input_width_of(const Layers& layers) {
  for (const AnyLayer& layer : layers) {
    if (const std::optional<std::int64_t> width = layer->input_width()) return width;
    if (dynamic_cast<const Untraced*>(&*layer) != nullptr) break;
  }
  return std::nullopt;
}

std::int64_t fewest_rows_of(const Layers& layers) {
  std::int64_t rows = 1;
  for (const AnyLayer& layer : layers) rows = std::max(rows, layer->fewest_rows());
  return rows;
}

graph::Graph graph_of(const Layer& layer, std::int64_t width) {
  graph::Graph graph;
  graph.input = graph.declare({{graph::kRows, width}});
  if (layer.wants_exact_input()) graph.types[graph.input].dtype = DType::F32;
  graph::Values inputs{graph.input};
  for (const ParameterSpec& spec : layer.parameters()) inputs.push_back(declare_parameter(graph, spec));
  graph.output = lower_layer(graph, layer, inputs);
  if (graph.is_traced) graph::simplify(graph);
  return graph;
}

graph::Value lower_chain(graph::Graph& graph, std::string_view owner, const Layers& layers,
                         const graph::Values& inputs) {
  const auto describe = [&](std::size_t index) { return text("layer ", index, ", ", layers[index]->name()); };
  const std::shared_ptr<const graph::Origin> outer = graph.origin;
  graph::Value x = inputs[0];
  auto parameter = inputs.begin() + 1;
  std::size_t giver = 0;  // The last layer that set the width.
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const Layer& layer = *layers[i];
    const std::int64_t width = graph.types[x].shape.back();
    graph::Values own{x};
    const auto count = std::ssize(layer.parameters());
    own.insert(own.end(), parameter, parameter + count);
    parameter += count;

    const std::int64_t needed = layer.input_width().value_or(width);
    if (needed != width) {
      throw ShapeError(text(owner, ": ", describe(i), ", needs width ", needed, ", but ", describe(giver),
                            ", gives ", width));
    }
    if (width < 1 || layer.output_width(width) < 1)
      throw ValueError(text(owner, ": ", describe(i), ", has a width below 1"));
    graph.origin = std::make_shared<const graph::Origin>(graph::Origin{&layer, i, outer});
    x = lower_layer(graph, layer, own);
    if (layer.input_width() || graph.types[x].shape.back() != width) giver = i;
  }
  graph.origin = outer;
  return x;
}

}  // namespace hl
