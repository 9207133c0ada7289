// Layers that hold others.
#pragma once

#include <functional>

#include "hotloop/layers.hpp"
#include "layers/lower.hpp"

namespace hl {

namespace detail {
struct ModelStorage;
}

/// A model as a layer of another.
class Nested final : public detail::Container {
 public:
  /// Users may have registered "Sequential".
  static constexpr const char* kKind = "hotloop.Sequential";

  /// `source` is the model that shares its parameters, if there is one.
  explicit Nested(Layers layers, std::shared_ptr<detail::ModelStorage> source = {});

  [[nodiscard]] const std::shared_ptr<detail::ModelStorage>& source() const { return source_; }

  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::int64_t output_width(std::int64_t input_width) const override;
  [[nodiscard]] bool wants_exact_input() const override { return layers().front()->wants_exact_input(); }
  [[nodiscard]] AnyLayer around(Layers layers) const override { return Nested(std::move(layers)); }
  graph::Value lower(graph::Graph& graph, const graph::Values& inputs) const override;

 private:
  std::shared_ptr<detail::ModelStorage> source_;
};

/// Null unless the layer holds others.
[[nodiscard]] inline const detail::Container* as_container(const AnyLayer& layer) {
  return dynamic_cast<const detail::Container*>(&*layer);
}

/// The layers with `change` applied to each that holds no others, however deep it lies.
[[nodiscard]] Layers rebuilt(const Layers& layers, const std::function<AnyLayer(const AnyLayer&)>& change);

/// The layers with every Dropout at this rate; none if they have no Dropout.
[[nodiscard]] std::optional<Layers> with_dropout(const Layers& layers, double rate);

}  // namespace hl
