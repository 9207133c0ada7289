#include "layers/traced.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/passes.hpp"
#include "operations/operation.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using detail::Statement;
using detail::Trace;
using graph::Term;

/// As [rows, width].
Term flat_result(const Term& result, bool is_objective) {
  const Shape shape = result.shape();
  const auto row_axes = std::ranges::count(shape, kRows);
  if (is_objective && row_axes == 0 && graph::count_of(shape) == 1)
    return conformed(reshaped(result, {}), {kRows, 1});
  if (row_axes != 1 || shape[0] != kRows) {
    throw ShapeError(text("the result is ", graph::describe(shape), ", but must ",
                          is_objective ? "be a scalar or " : "",
                          "have the rows as its first axis, and no other"));
  }
  // Even a layer that does nothing counts towards the graph's limit.
  const Term flat = graph::make(graph::Reshape{{kRows, graph::count_of(shape)}}, {result});
  return is_objective && flat.shape()[1] > 1 ? reduced(Reduction::Mean, flat, 1) : flat;
}

Initializer usual_initializer(const graph::Graph& graph, graph::Value parameter) {
  const Shape& shape = graph.types[parameter].shape;
  if (shape.size() < 2) return init::constant(0);
  std::int64_t terms = graph::count_of(shape) / shape[0];
  for (const graph::Node& node : graph.nodes) {
    const auto* product = node.as<graph::Product>();
    if (product == nullptr || node.inputs[1] != parameter) continue;
    terms = shape[product->transposes_b ? 1 : 0];
    break;
  }
  return init::uniform(1.0F / std::sqrt(static_cast<float>(terms)));
}

}  // namespace

Traced Traced::of(const std::string& name, const std::vector<Shape>& inputs, const Function& function,
                  bool is_objective) try {
  Record record{name, is_objective, inputs};
  graph::Graph graph;
  const Trace::Scope trace(graph);
  std::vector<Var> arguments;
  for (const Shape& row : inputs) {
    if (row.empty() || std::ranges::min(row) < 1)
      throw ValueError(text("cannot take rows of ", to_string(row)));
    arguments.push_back(trace->input({graph, graph.declare({with_row_axis(row), DType::F32})}));
  }
  const Var result = trace->output(function(arguments));
  graph.output = flat_result(trace->term(name, result), is_objective).value;
  record.has_rows = std::ranges::count(result.shape(), kRows) > 0;
  record.output =
      is_objective || result.rank() == 1 ? Shape{1} : Shape(result.shape().begin() + 1, result.shape().end());

  graph::simplify(graph);
  record.program = trace->program();
  for (std::size_t i = 0; i < record.program.own.size(); ++i) {
    Initializer& initialize = record.program.own[i].initialize;
    if (!initialize) initialize = usual_initializer(graph, trace->own_parameters()[i]);
  }
  Layers layers = std::exchange(record.program.layers, {});
  return {std::make_shared<const Record>(std::move(record)), std::move(layers)};
} catch (const Error&) {
  rethrow_after(name + ": ");
}

AnyLayer Traced::from(const LayerDescription& description) {
  detail::Program program{description.layers};
  std::vector<Shape> inputs;
  for (const Statement& statement : program.statements) {
    if (statement.kind == "input") {
      const operations::Given given{{}, statement.arguments};
      Shape& row = inputs.emplace_back();
      for (std::size_t i = 0; i < statement.arguments.size(); ++i)
        row.push_back(given.whole(i, "an extent", 1));
    }
    if (statement.layers.empty()) continue;
    program.layers.push_back(make_layer(statement.layers[0]));
    program.layer_names.push_back(statement.name);
  }
  if (inputs.size() != 1)
    throw ValueError(text(description.name, ": cannot have ", inputs.size(), " inputs"));
  return of(description.name, inputs, [&](const std::vector<Var>& arguments) {
    return Trace::current("load").replay(program, arguments);
  });
}

bool Traced::feeds(std::size_t layer) const {
  return std::ranges::any_of(record_->program.statements, [&](const Statement& statement) {
    return statement.name == record_->program.layer_names[layer] && statement.inputs == Shape{0};
  });
}

LayerDescription Traced::description() const {
  const detail::Program& program = record_->program;
  LayerDescription result{is_objective() ? kObjectiveKind : kKind, {}, program.statements, name()};
  std::size_t next = 0;  // Each is described where it is first called.
  for (Statement& statement : result.layers) {
    if (next < layers().size() && !statement.inputs.empty() && statement.name == program.layer_names[next])
      statement.layers.push_back(layers()[next++]->description());
  }
  return result;
}

std::vector<ParameterSpec> Traced::parameters() const {
  std::vector<ParameterSpec> specs;
  for (std::size_t i = 0; i < layers().size(); ++i) {
    for (ParameterSpec& spec : layers()[i]->parameters()) {
      spec.name = text(record_->program.layer_names[i], ".", spec.name);
      specs.push_back(std::move(spec));
    }
  }
  specs.insert(specs.end(), record_->program.own.begin(), record_->program.own.end());
  return specs;
}

graph::Value Traced::lower(graph::Graph& graph, const graph::Values& inputs) const {
  graph.is_traced = true;
  const std::span parameters = std::span(inputs).subspan(1);
  const Trace::Scope trace(graph, Trace::Supply{parameters, parameters.last(own_parameters())});
  static_cast<void>(graph::batch_width(graph.types[inputs[0]].shape));
  std::vector<Var> arguments{
      trace->input(graph::reshaped({graph, inputs[0]}, with_row_axis(record_->inputs[0])))};
  for (const Shape& row : std::span(record_->inputs).subspan(1))
    arguments.push_back(trace->input(
        {graph, graph.more_inputs.emplace_back(graph.declare({with_row_axis(row), DType::F32}))}));
  detail::Program program = record_->program;
  program.layers = layers();
  return flat_result(trace->term(name(), trace->replay(program, arguments)), is_objective()).value;
}

void Untraced::refuse() const {
  throw ValueError(text(
      name_,
      ": nothing before it says what its input is. Begin with Unflatten, or give the Module an input_width"));
}

Shape with_row_axis(Shape row) {
  row.insert(row.begin(), kRows);
  return row;
}

Shape row_shape_after(const Layer& layer, Shape row) {
  if (const auto* traced = dynamic_cast<const Traced*>(&layer)) return traced->output_shape();
  if (dynamic_cast<const Residual*>(&layer) != nullptr) return row;
  if (const auto* nested = dynamic_cast<const Nested*>(&layer)) {
    for (const AnyLayer& inner : nested->layers()) row = row_shape_after(*inner, row);
    return row;
  }
  const std::int64_t width = layer.input_width().value_or(graph::count_of(row));
  return !layer.input_width() && layer.output_width(width) == width ? row : Shape{layer.output_width(width)};
}

const Untraced* untraced_in(const Layers& layers) {
  for (const AnyLayer& layer : layers) {
    // The other containers hold none.
    const auto* residual = dynamic_cast<const Residual*>(&*layer);
    if (const Untraced* found =
            residual != nullptr ? untraced_in(residual->layers()) : dynamic_cast<const Untraced*>(&*layer))
      return found;
  }
  return nullptr;
}

Layers bound(const Layers& layers, Shape row) {
  if (untraced_in(layers) == nullptr) return layers;
  Layers result;
  for (const AnyLayer& layer : layers) {
    if (const auto* untraced = dynamic_cast<const Untraced*>(&*layer)) {
      result.emplace_back(untraced->on(row));
    } else {
      result.push_back(untraced_in({layer}) != nullptr ? Residual(bound(as_container(layer)->layers(), row))
                                                       : layer);
    }
    row = row_shape_after(*result.back(), row);
  }
  return result;
}

}  // namespace hl
