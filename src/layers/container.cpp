#include "layers/container.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "layers/traced.hpp"
#include "tensor/text.hpp"

namespace hl {

std::string detail::Container::name() const {
  std::string names;
  for (const AnyLayer& layer : layers_) names += text(names.empty() ? "" : ", ", layer->name());
  return text(title_, "(", names, ")");
}

LayerDescription detail::Container::description() const {
  LayerDescription result{title_};
  for (const AnyLayer& layer : layers_) result.layers.push_back(layer->description());
  return result;
}

std::optional<std::int64_t> detail::Container::input_width() const { return input_width_of(layers_); }
std::int64_t detail::Container::fewest_rows() const { return fewest_rows_of(layers_); }

std::vector<ParameterSpec> detail::Container::parameters() const {
  std::vector<ParameterSpec> specs;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    for (ParameterSpec& spec : layers_[i]->parameters()) {
      spec.name = text(i, ".", spec.name);
      specs.push_back(std::move(spec));
    }
  }
  return specs;
}

Layers rebuilt(const Layers& layers, const std::function<AnyLayer(const AnyLayer&)>& change) {
  Layers result;
  for (const AnyLayer& layer : layers) {
    const detail::Container* container = as_container(layer);
    result.push_back(container != nullptr ? container->around(rebuilt(container->layers(), change))
                                          : change(layer));
  }
  return result;
}

Residual::Residual(std::initializer_list<AnyLayer> layers) : Residual(Layers(layers)) {}

Residual::Residual(Layers layers) : Container("Residual", std::move(layers)) {
  if (this->layers().empty()) throw ValueError("Residual: needs at least one layer");
  if (untraced_in(this->layers()) != nullptr) return;  // It is made again when they are traced.
  if (dynamic_cast<const Embedding*>(&*this->layers().front()) != nullptr)
    throw ValueError("Residual: an Embedding must be a model's first layer");
  static_cast<void>(graph_of(*this, input_width().value_or(1)));
}

bool Residual::wants_exact_input() const {
  for (const detail::Container* own = this; own != nullptr; own = as_container(own->layers().front())) {
    const Layer* first = &*own->layers().front();
    if (dynamic_cast<const Traced*>(first) != nullptr || dynamic_cast<const HashGrid*>(first) != nullptr)
      return true;
  }
  return false;
}

AnyLayer Residual::around(Layers layers) const { return Residual(std::move(layers)); }

graph::Value Residual::lower(graph::Graph& graph, const graph::Values& inputs) const {
  const graph::Term x(graph, inputs[0]);
  const graph::Term y(graph, lower_chain(graph, title(), layers(), inputs));
  if (x.shape() != y.shape()) {
    throw ShapeError(text(name(), ": the layers turn width ", x.shape().back(), " into ", y.shape().back(),
                          ", which cannot be added to it"));
  }
  return sum_of(x, y).value;
}

Nested::Nested(Layers layers, std::shared_ptr<detail::ModelStorage> source)
    : Container("Sequential", std::move(layers)), source_(std::move(source)) {
  if (!input_width()) throw ValueError("Sequential: needs a layer that fixes its width, such as Linear");
}

LayerDescription Nested::description() const { return {kKind, {}, Container::description().layers}; }

std::int64_t Nested::output_width(std::int64_t input_width) const {
  for (const AnyLayer& layer : layers()) input_width = layer->output_width(input_width);
  return input_width;
}

graph::Value Nested::lower(graph::Graph& graph, const graph::Values& inputs) const {
  return lower_chain(graph, title(), layers(), inputs);
}

}  // namespace hl
