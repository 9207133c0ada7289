#include "graph/term.hpp"
#include "hotloop/norms.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {

using detail::RowLayer;
using detail::RowMath;

struct detail::RowMath {
  AnyRowFunction math;
  LayerDescription description;
  std::optional<std::int64_t> width{};
  int parameters = 0;  ///< A gain, then a bias.
};

namespace {

RowMath norm(const char* kind, std::int64_t width, double eps, bool centres) {
  require_setting(width >= 1, kind, "the width", "at least 1", static_cast<double>(width));
  return {math::Normalize{positive_setting(kind, "eps", eps), centres ? 1.0F : 0.0F},
          {kind, {static_cast<double>(width), eps}},
          width,
          centres ? 2 : 1};
}

}  // namespace

RowLayer::RowLayer(const RowMath& function) : function_(std::make_shared<const RowMath>(function)) {}

Softmax::Softmax() : RowLayer({math::Softmax{}, {"Softmax"}}) {}
LogSoftmax::LogSoftmax() : RowLayer({math::LogSoftmax{}, {"LogSoftmax"}}) {}
LayerNorm::LayerNorm(std::int64_t width, double eps)
    : RowLayer(norm("LayerNorm", width, eps, /*centres=*/true)) {}
RMSNorm::RMSNorm(std::int64_t width, double eps) : RowLayer(norm("RMSNorm", width, eps, /*centres=*/false)) {}

std::string RowLayer::name() const {
  const std::string& kind = function_->description.kind;
  const std::optional<std::int64_t> width = function_->width;
  return width ? text(kind, "(", *width, ")") : kind;
}

LayerDescription RowLayer::description() const { return function_->description; }
std::optional<std::int64_t> RowLayer::input_width() const { return function_->width; }

std::vector<ParameterSpec> RowLayer::parameters() const {
  const Shape shape{function_->width.value_or(0)};
  std::vector<ParameterSpec> specs{{"weight", shape, init::constant(1)}, {"bias", shape, init::constant(0)}};
  specs.resize(static_cast<std::size_t>(function_->parameters));
  return specs;
}

graph::Value RowLayer::lower(graph::Graph& graph, const graph::Values& inputs) const {
  const graph::RowFunction kind{function_->math};
  if (graph::is_batch(graph.types[inputs[0]].shape)) return graph.apply(kind, inputs);
  return kind.expand(graph::Site(graph, {kind, inputs, {}, graph.origin})).value;
}

}  // namespace hl
