#include "formats/export/frozen.hpp"

#include <algorithm>
#include <cmath>

#include "hotloop/error.hpp"
#include "hotloop/layers.hpp"
#include "layers/activation.hpp"
#include "layers/row_layer.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

template <class... Classes>
bool is_one_of(const Layer& layer) {
  return (... || (dynamic_cast<const Classes*>(&layer) != nullptr));
}

bool is_built_in(const Layer& layer) {
  if (const auto* activation = dynamic_cast<const Activation*>(&layer))
    return !std::holds_alternative<Custom>(ActivationMath::of(*activation).math);
  return is_one_of<Linear, Dropout, Residual, RowLayer, BatchNorm, Embedding, FourierFeatures>(layer);
}

void fold_statistics(FrozenLayer& layer) {
  std::vector<FrozenValues>& own = layer.parameters;
  for (std::size_t i = 0; i < own[0].values.size(); ++i) {
    const double factor = own[0].values[i] / std::sqrt(own[3].values[i] + layer.arguments[1]);
    own[0].values[i] = static_cast<float>(factor);
    own[1].values[i] = static_cast<float>(own[1].values[i] - factor * own[2].values[i]);
  }
  own.resize(2);
  layer.kind = "Affine";
}

std::vector<FrozenLayer> freeze(const std::vector<AnyLayer>& layers, std::int64_t width,
                                std::vector<Parameter>::const_iterator& next) {
  std::vector<FrozenLayer> frozen;
  for (const AnyLayer& layer : layers) {
    if (!is_built_in(*layer))
      throw ValueError(text(layer->name(), " is not built in, and cannot be exported"));
    const LayerDescription description = layer->description();
    FrozenLayer own{description.kind, description.arguments, width, layer->output_width(width), {}, {}};
    if (const auto* residual = dynamic_cast<const Residual*>(&*layer)) {
      own.layers = freeze(residual->layers(), width, next);
    } else {
      for (const ParameterSpec& spec : layer->parameters())
        own.parameters.push_back({spec.shape, (next++)->value.to_vector()});
    }
    if (own.kind == "BatchNorm") fold_statistics(own);
    for (const FrozenValues& parameter : own.parameters) {
      if (!std::ranges::all_of(parameter.values, [](float value) { return std::isfinite(value); }))
        throw ValueError(text(layer->name(), " has a value that is not finite, and cannot be exported"));
    }
    width = own.outputs;
    if (own.kind != "Dropout") frozen.push_back(std::move(own));
  }
  return frozen;
}

}  // namespace

std::vector<FrozenLayer> freeze(const Sequential& model, bool scales) {
  const std::vector<Parameter> parameters = model.parameters();
  auto next = parameters.begin();
  const std::int64_t width = model.input_width();
  std::vector<FrozenLayer> layers = freeze(model.layers(), width, next);
  if (!scales || model.input_scale() == 1.0F) return layers;
  const auto all = [&](float value) { return FrozenValues{{width}, std::vector<float>(width, value)}; };
  layers.insert(layers.begin(), {"Affine", {}, width, width, {all(model.input_scale()), all(0.0F)}, {}});
  return layers;
}

std::vector<EmbeddingPart> parts_of(const FrozenLayer& embedding) {
  std::vector<EmbeddingPart> parts;
  std::int64_t from = 0;
  for (std::size_t i = 0; i < embedding.parameters.size(); ++i) {
    const auto column = static_cast<std::int64_t>(embedding.arguments[1 + 3 * i]);
    if (column > from) parts.push_back({from, column - from, nullptr});
    parts.push_back({column, 1, &embedding.parameters[i]});
    from = column + 1;
  }
  if (from < embedding.inputs) parts.push_back({from, embedding.inputs - from, nullptr});
  return parts;
}

}  // namespace hl::io
