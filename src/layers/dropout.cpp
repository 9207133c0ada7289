#include "kernels/rows/work.hpp"
#include "layers/container.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {

void Noise::uniform(const Tensor& values) const {
  require_defined("Noise::uniform", values);
  require_packed("Noise::uniform", "result", values, {values.size(0), values.size(-1)}, DType::F32,
                 values.device());
  if (values.numel() > 0) rows::run(values, rows::UniformNoise{{seed, step}, values.data<float>()});
}

Dropout::Dropout(double rate) : rate_(rate) {
  require_setting(rate >= 0.0 && static_cast<float>(rate) < 1.0F, "Dropout", "the rate",
                  "at least 0 and below 1", rate);
}

std::string Dropout::name() const { return text("Dropout(", rate_, ")"); }
LayerDescription Dropout::description() const { return {"Dropout", {rate_}}; }

graph::Value Dropout::lower(graph::Graph& graph, const graph::Values& inputs) const {
  return graph.apply(graph::Dropout{{static_cast<float>(rate_), static_cast<float>(1.0 / (1.0 - rate_))}},
                     inputs);
}

std::optional<Layers> with_dropout(const Layers& layers, double rate) {
  bool found = false;
  const Layers changed = rebuilt(layers, [&](const AnyLayer& layer) -> AnyLayer {
    if (dynamic_cast<const Dropout*>(&*layer) == nullptr) return layer;
    found = true;
    return Dropout(rate);
  });
  return found ? std::optional(changed) : std::nullopt;
}

}  // namespace hl
