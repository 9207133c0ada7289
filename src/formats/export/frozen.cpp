#include "formats/export/frozen.hpp"

#include <algorithm>
#include <cmath>

#include "hotloop/error.hpp"
#include "layers/model_storage.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

void require_finite(const graph::Node& node, const FrozenValues& own) {
  if (std::ranges::all_of(own.values, [](float value) { return std::isfinite(value); })) return;
  throw ValueError(
      text(node.origin->layer->name(), " has a value that is not finite, and cannot be exported"));
}

}  // namespace

Affine FrozenModel::folded(const graph::Node& node) const {
  using Norm = graph::BatchNormalize;
  const auto of = [&](Norm::Input input) -> const FrozenValues& { return parameters.at(node.inputs[input]); };
  Affine affine{of(Norm::Gain), of(Norm::Bias)};
  for (std::size_t i = 0; i < affine.factor.values.size(); ++i) {
    const double factor =
        of(Norm::Gain).values[i] / std::sqrt(of(Norm::RunningVariance).values[i] + node.as<Norm>()->eps);
    affine.factor.values[i] = static_cast<float>(factor);
    affine.shift.values[i] =
        static_cast<float>(of(Norm::Bias).values[i] - factor * of(Norm::RunningMean).values[i]);
  }
  require_finite(node, affine.factor);
  require_finite(node, affine.shift);
  return affine;
}

FrozenModel freeze(const Sequential& model, bool scales) {
  FrozenModel frozen{ModelStorage::of(model).graph, {}, scales ? model.input_scale() : 1.0F};
  auto value = frozen.graph.parameters.begin();
  for (const Parameter& parameter : model.parameters())
    frozen.parameters[*value++] = {parameter.value.shape(), parameter.value.to_vector()};
  for (const graph::Node& node : frozen.graph.nodes) {
    for (const graph::Value input : node.inputs) {
      if (frozen.parameters.contains(input)) require_finite(node, frozen.parameters.at(input));
    }
  }
  return frozen;
}

void refuse_to_export(const graph::Node& node) {
  throw ValueError(text(node.origin->layer->name(), " is not built in, and cannot be exported"));
}

}  // namespace hl::io
