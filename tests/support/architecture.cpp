// Describes models for the reference.
#include <utility>

#include "support/reference.hpp"

namespace hl::test {

std::vector<ParameterSpec> LayerSpec::parameters() const {
  std::vector<ParameterSpec> specs = parameter_specs(layers);
  const auto add = [&](std::string name, Shape shape, Role role = Role::Trained) {
    specs.push_back({std::move(name), std::move(shape), {}, role});
  };
  if (kind == Kind::Linear) add("weight", {outputs, inputs});
  if (kind == Kind::LayerNorm || kind == Kind::RMSNorm || kind == Kind::BatchNorm) add("weight", {outputs});
  if ((kind == Kind::Linear && bias) || kind == Kind::LayerNorm || kind == Kind::BatchNorm)
    add("bias", {outputs});
  if (kind == Kind::BatchNorm) {
    for (const char* name : {"running_mean", "running_var"}) add(name, {outputs}, Role::Tracked);
  }
  if (kind == Kind::Fourier) add("frequencies", {outputs / 2, inputs}, Role::Fixed);
  for (const CategoricalColumn& own : columns)
    add(std::to_string(specs.size()) + ".weight", {own.categories, own.width});
  return specs;
}

std::vector<ParameterSpec> parameter_specs(const Architecture& layers) {
  std::vector<ParameterSpec> specs;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    for (ParameterSpec& own : layers[i].parameters()) {
      own.name = std::to_string(i) + "." + own.name;
      specs.push_back(std::move(own));
    }
  }
  return specs;
}

Architecture chain(const Shape& widths, Kind activation, bool bias) {
  Architecture layers;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) layers.push_back({.kind = activation});
    layers.push_back({.inputs = widths[i - 1], .outputs = widths[i], .bias = bias});
  }
  return layers;
}

namespace spec {

LayerSpec linear(std::int64_t inputs, std::int64_t outputs, bool bias) {
  return {Kind::Linear, inputs, outputs, bias};
}

LayerSpec of(Kind kind, double setting) { return {.kind = kind, .setting = setting}; }

LayerSpec norm(Kind kind, std::int64_t width, double eps, double momentum) {
  return {.kind = kind, .inputs = width, .outputs = width, .setting = eps, .momentum = momentum};
}

LayerSpec residual(Architecture layers) { return {.kind = Kind::Residual, .layers = std::move(layers)}; }

LayerSpec embedding(std::int64_t inputs, std::vector<CategoricalColumn> columns) {
  std::int64_t outputs = inputs;
  for (const CategoricalColumn& own : columns) outputs += own.width - 1;
  return {.kind = Kind::Embedding, .inputs = inputs, .outputs = outputs, .columns = std::move(columns)};
}

LayerSpec fourier(std::int64_t inputs, std::int64_t frequencies) {
  return {Kind::Fourier, inputs, 2 * frequencies};
}

}  // namespace spec
}  // namespace hl::test
