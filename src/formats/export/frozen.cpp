#include "formats/export/frozen.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/term.hpp"
#include "hotloop/error.hpp"
#include "layers/model_storage.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

using graph::Term;

constexpr std::string_view kNotFinite = "has a value that is not finite";

/// A fixed parameter may hold infinities, as a mask does.
void take_parameters(FrozenModel& frozen, const Sequential& model) {
  std::vector<bool> is_sound(frozen.graph.types.size(), true);
  auto value = frozen.graph.parameters.begin();
  for (const Parameter& parameter : model.parameters()) {
    const std::vector<float>& numbers = frozen.parameters[*value] = parameter.value.to_vector();
    is_sound[*value++] = std::ranges::all_of(numbers, [&](float number) {
      return parameter.role == Role::Fixed ? !std::isnan(number) : std::isfinite(number);
    });
  }
  for (const graph::Node& node : frozen.graph.nodes) {
    for (const graph::Value input : node.inputs) {
      if (!is_sound[input]) refuse_to_export(node, kNotFinite);
    }
  }
}

void scale_input(graph::Graph& graph, float scale) {
  const graph::Value scaled = graph.input;
  graph.input = graph.declare(graph.types[scaled]);
  const graph::Value factor = graph.declare({});
  graph.nodes.insert(graph.nodes.begin(),
                     {{graph::Constant{scale}, {}, {factor}},
                      {graph::Elementwise{math::Step::Multiply}, {graph.input, factor}, {scaled}}});
}

/// A factor and a shift for each column.
struct Affine {
  Term factor, shift;
};

/// What a BatchNormalize comes to in evaluation mode, as two new parameters.
Affine affine_of(FrozenModel& frozen, const graph::Node& node) {
  using Norm = graph::BatchNormalize;
  const auto of = [&](Norm::Input input) -> const auto& { return frozen.parameters.at(node.inputs[input]); };
  std::vector<float> factors;
  std::vector<float> shifts;
  for (std::size_t i = 0; i < of(Norm::Gain).size(); ++i) {
    const double factor = of(Norm::Gain)[i] / std::sqrt(of(Norm::RunningVariance)[i] + node.as<Norm>()->eps);
    factors.push_back(static_cast<float>(factor));
    shifts.push_back(static_cast<float>(of(Norm::Bias)[i] - factor * of(Norm::RunningMean)[i]));
    if (!std::isfinite(factors[i]) || !std::isfinite(shifts[i])) refuse_to_export(node, kNotFinite);
  }
  const auto stored = [&](const std::vector<float>& numbers) {
    const graph::Value value = frozen.graph.declare({{std::ssize(numbers)}});
    frozen.parameters[value] = numbers;
    return Term(frozen.graph, value);
  };
  return {stored(factors), stored(shifts)};
}

void expand_for_evaluation(FrozenModel& frozen) {
  std::map<graph::Value, Affine> by_gain;
  expand_nodes(frozen.graph, [&](const graph::Site& site) -> Term {
    const graph::Node& node = site.node();
    const Term x = site.input(0);
    if (const auto* activate = node.as<graph::Activate>()) return value_of(activate->function, x);
    if (node.as<graph::Add>() != nullptr) return x + site.input(1);
    if (node.as<graph::ColumnSums>() != nullptr) return conformed(x, site.result().shape());
    if (node.as<graph::Dropout>() != nullptr) return x;
    if (node.as<graph::Training>() != nullptr) return filled(frozen.graph, {}, 0.0F);
    if (node.as<graph::BatchNormalize>() == nullptr) return {};
    Affine& affine = by_gain[node.inputs[graph::BatchNormalize::Gain]];
    if (!affine.factor.is_value()) affine = affine_of(frozen, node);
    return x * affine.factor + affine.shift;
  });
}

/// The number that fills a node's result, if the constants so far tell.
std::optional<float> constant_from(const FrozenModel& frozen, const graph::Node& node) {
  if (const auto* constant = node.as<graph::Constant>()) return constant->number;
  const auto* elementwise = node.as<graph::Elementwise>();
  if (elementwise == nullptr && !node.may_share_memory() && node.as<graph::Transpose>() == nullptr &&
      node.as<graph::Slice>() == nullptr)
    return std::nullopt;
  std::array<float, 3> operands{};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!frozen.constants.contains(node.inputs[i])) return std::nullopt;
    operands.at(i) = frozen.constants.at(node.inputs[i]);
  }
  return math::evaluate(elementwise != nullptr ? elementwise->step : math::Step::Copy, operands[0],
                        operands[1], operands[2]);
}

/// Works out constants and the choices that they make, and drops the nodes that then do nothing.
void fold_constants(FrozenModel& frozen) {
  graph::Graph& graph = frozen.graph;
  graph::Values renamed(graph.types.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (graph::Node& node : graph.nodes) {
    for (graph::Value& value : node.inputs) value = renamed[value];
    const graph::Value result = node.outputs[0];
    const auto takes = [&](math::Step step) {
      return node.as<graph::Elementwise>() != nullptr && node.as<graph::Elementwise>()->step == step;
    };
    if (takes(math::Step::Where) && frozen.constants.contains(node.inputs[0])) {
      node.operation = graph::Elementwise{math::Step::Copy, frozen.shape(result)};
      node.inputs = {node.inputs[frozen.constants.at(node.inputs[0]) != 0.0F ? 1 : 2]};
    }
    if (const std::optional<float> number = constant_from(frozen, node)) {
      frozen.constants[result] = *number;
    } else if ((node.may_share_memory() || takes(math::Step::Copy)) &&
               frozen.shape(node.inputs[0]) == frozen.shape(result)) {
      renamed[result] = node.inputs[0];
    }
  }
  graph.output = renamed[graph.output];
  const std::vector<bool> is_needed = graph.leading_to({graph.output});
  std::erase_if(graph.nodes, [&](const graph::Node& node) {
    return !is_needed[node.outputs[0]] || frozen.constants.contains(node.outputs[0]);
  });
}

void require_exportable(const graph::Node& node) {
  if (node.as<graph::Random>() != nullptr)
    refuse_to_export(node, "draws random numbers outside the first branch of a where(is_training(x), ...)");
  if (node.as<graph::GridLookup>() != nullptr) refuse_to_export(node, "has no form in ONNX or C");
  const auto* convolution = node.as<graph::Convolution>();
  const auto* pool = node.as<graph::Pool>();
  if ((convolution != nullptr && convolution->gives != graph::Convolution::Features) ||
      (pool != nullptr && pool->is_transposed))
    refuse_to_export(node, "has a gradient taken through a convolution or a pooling");
}

}  // namespace

FrozenModel freeze(const Sequential& model, bool scales) {
  FrozenModel frozen{ModelStorage::of(model).graph};
  take_parameters(frozen, model);
  if (scales && model.input_scale() != 1.0F) scale_input(frozen.graph, model.input_scale());
  expand_for_evaluation(frozen);
  fold_constants(frozen);
  std::ranges::for_each(frozen.graph.nodes, require_exportable);
  return frozen;
}

void refuse_to_export(const graph::Node& node, std::string_view reason) {
  throw ValueError(
      text(node.origin ? node.origin->layer->name() : "the model", " ", reason, ", and cannot be exported"));
}

}  // namespace hl::io
