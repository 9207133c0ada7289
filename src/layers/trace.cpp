#include "layers/trace.hpp"

#include <algorithm>
#include <utility>

#include "layers/traced.hpp"
#include "operations/operation.hpp"
#include "tensor/text.hpp"

namespace hl::detail {
namespace {

using graph::Term;

/// A constant's elements stand in its statement, and a file holds only so many arguments.
constexpr std::int64_t kMostConstantElements = 16'000;

thread_local Trace* current_trace = nullptr;

const ModelStorage* source_of(const AnyLayer& layer) {
  const auto* nested = dynamic_cast<const Nested*>(&*layer);
  return nested != nullptr ? nested->source().get() : nullptr;
}

bool follows(const Program& program, std::int64_t later, std::int64_t earlier) {
  std::vector<bool> does(program.statements.size());
  does[earlier] = true;
  for (std::int64_t i = earlier + 1; i <= later; ++i)
    does[i] = std::ranges::any_of(program.statements[i].inputs,
                                  [&](std::int64_t input) -> bool { return does[input]; });
  return does[later];
}

}  // namespace

Trace::Scope::Scope(graph::Graph& graph, std::optional<Supply> supply)
    : own_(std::make_shared<Trace>(graph, supply)), outer_(std::exchange(current_trace, own_.get())) {}

Trace::Scope::~Scope() { current_trace = outer_; }

Trace& Trace::current(std::string_view operation) {
  if (current_trace == nullptr)
    throw ValueError(text(operation, ": serves only while a Module or an Objective is being traced"));
  return *current_trace;
}

Term Trace::term(std::string_view operation, const Var& x) const {
  if (x.trace_.get() != this)
    throw ValueError(text(
        operation, x.trace_ ? ": the Var belongs to another Module or Objective" : ": the Var has no value"));
  return {graph_, values_[x.number_]};
}

std::string Trace::describe(const Var& x) {
  return x.trace_ ? text("the ", graph::describe(x.shape_), " from '",
                         x.trace_->program_.statements[x.number_].kind, "'")
                  : "an empty Var";
}

Var Trace::record(Statement statement, const Term& result) {
  const Shape shape = result.shape();
  if (std::ssize(shape) > formula::kMaxRank)
    throw ShapeError(text(statement.kind, ": ", graph::describe(shape), " has more axes than the limit of ",
                          formula::kMaxRank));
  Var made;
  made.trace_ = shared_from_this();
  made.number_ = std::ssize(values_);
  made.shape_ = shape;
  program_.statements.push_back(std::move(statement));
  values_.push_back(result.value);
  return made;
}

Var Trace::input(const Term& x) {
  const Shape shape = x.shape();
  return record({"input", {shape.begin() + 1, shape.end()}}, x);
}

Var Trace::output(const Var& y) {
  const Term result = term("the result", y);
  return record({.kind = "output", .inputs = {y.number_}}, result);
}

graph::Value Trace::take(std::span<const graph::Value> Supply::* list, const ParameterSpec& spec) {
  if (!supply_) return declare_parameter(graph_, spec);
  std::span<const graph::Value>& left = *supply_.*list;
  return std::exchange(left, left.subspan(1)).front();
}

Term Trace::own_parameter(ParameterSpec spec) {
  const std::string subject = text("parameter '", spec.name, "' ", graph::describe(spec.shape));
  const auto known = std::ranges::find(program_.own, spec.name, &ParameterSpec::name);
  if (known != program_.own.end()) {
    if (known->shape != spec.shape || known->role != spec.role)
      throw ValueError(text(subject, ": the name was used for another, of ", to_string(known->shape)));
    return {graph_, own_values_[known - program_.own.begin()]};
  }
  if (spec.name.empty() || spec.role == Role::Tracked)
    throw ValueError(text(subject, ": needs a name, and the role Trained or Fixed"));
  if (std::ranges::any_of(spec.shape, [](std::int64_t extent) { return extent < 1; }) ||
      checked_count(subject, spec.shape) < 1)
    throw ShapeError(text(subject, ": each extent must be at least 1"));
  // Products read the rounded copy all the same: see graph::simplify.
  const Term value = graph::exact({graph_, take(&Supply::own, spec)});
  own_values_.push_back(value.value);
  if (!supply_) own_parameters_.push_back(graph_.parameters.back());
  program_.own.push_back(std::move(spec));
  return value;
}

Var Trace::parameter(ParameterSpec spec) {
  Statement statement{spec.role == Role::Fixed ? "fixed" : "parameter",
                      {spec.shape.begin(), spec.shape.end()},
                      {},
                      spec.name};
  return record(std::move(statement), own_parameter(std::move(spec)));
}

Var Trace::number(double value) {
  return record({"number", {value}}, filled(graph_, {}, static_cast<float>(value)));
}

Var Trace::constant(const std::vector<double>& arguments) {
  const operations::Given given{{}, arguments};
  const auto rank = static_cast<std::size_t>(given.whole(0, "a constant's rank", 0, formula::kMaxRank));
  Shape shape;
  for (std::size_t i = 0; i < rank; ++i) shape.push_back(given.whole(1 + i, "a constant's extent", 1));
  const Tensor values = Tensor::from(
      std::vector<float>(arguments.begin() + 1 + std::ssize(shape), arguments.end()), shape, Device::cpu());
  const auto fill = [values](const Tensor& to, std::uint64_t /*seed*/) { to.copy_from(values); };
  return record({"constant", arguments},
                own_parameter({text("constant", values_.size()), shape, fill, Role::Fixed}));
}

Var Trace::var_of(std::string_view operation, const Operand& operand) {
  if (const auto* value = std::get_if<double>(&operand)) return number(*value);
  const auto* tensor = std::get_if<Tensor>(&operand);
  if (tensor == nullptr) return std::get<Var>(operand);
  require_defined(operation, *tensor);
  if (tensor->numel() > kMostConstantElements) {
    throw ValueError(text(operation, ": a constant of ", to_string(tensor->shape()), " is past the limit of ",
                          kMostConstantElements, " elements; make it a fixed parameter"));
  }
  std::vector<double> arguments{static_cast<double>(tensor->rank())};
  arguments.insert(arguments.end(), tensor->shape().begin(), tensor->shape().end());
  std::ranges::copy(tensor->to_vector(), std::back_inserter(arguments));
  return constant(arguments);
}

Var Trace::call(std::string_view operation, const std::vector<Operand>& operands,
                const std::vector<double>& arguments) {
  Statement statement{std::string(operation), arguments};
  operations::Given given{{}, arguments};
  for (const Operand& operand : operands) {
    const Var x = var_of(operation, operand);
    given.operands.push_back(term(operation, x));
    statement.inputs.push_back(x.number_);
  }
  given.place = values_.size();
  const Shape& inputs = statement.inputs;
  if (operations::find(operation).is_derivative && inputs.size() == 2 &&
      !follows(program_, inputs[0], inputs[1]))
    throw ValueError(text(operation, ": the first operand was not computed from the second"));
  return record(std::move(statement), operations::build(operation, given));
}

std::string Trace::name_for(const AnyLayer& layer) const {
  if (source_of(layer) == nullptr) return text("_", values_.size());
  const auto known = std::ranges::find(program_.layers, source_of(layer), source_of);
  if (known != program_.layers.end()) return program_.layer_names[known - program_.layers.begin()];
  return text(std::ranges::count_if(program_.layers, source_of));
}

std::size_t Trace::enlist(const std::string& name, const AnyLayer& layer, const Shape& shape) {
  const std::size_t place = std::ranges::find(program_.layer_names, name) - program_.layer_names.begin();
  const AnyLayer made = bound({layer}, {shape.begin() + 1, shape.end()})[0];
  if (place < program_.layers.size()) {
    const AnyLayer& known = program_.layers[place];
    if (&*known == &*made ||
        (source_of(known) == source_of(made) && known->description() == made->description()))
      return place;
    throw ValueError(text("the name was used for another layer, ", known->name()));
  }
  graph::Values& values = layer_values_.emplace_back();
  for (const ParameterSpec& spec : made->parameters()) values.push_back(take(&Supply::of_layers, spec));
  program_.layers.push_back(made);
  program_.layer_names.push_back(name);
  return place;
}

Var Trace::layer(std::string name, const AnyLayer& layer, const Var& x, bool is_frozen) {
  if (name.empty()) name = name_for(layer);
  Term value = term(layer->name(), x);
  const Shape& shape = x.shape();
  const std::shared_ptr<const graph::Origin> outer = graph_.origin;
  try {
    operations::require_shape(shape.size() >= 2 && shape[0] == kRows && std::ranges::count(shape, kRows) == 1,
                              "needs the rows, and then at least one axis");
    const std::size_t place = enlist(name, layer, shape);
    const Layer& own = *program_.layers[place];
    const std::int64_t needed = own.input_width().value_or(shape.back());
    const bool takes_rows =
        shape.size() == 2 || needed != shape.back() || dynamic_cast<const Traced*>(&own) != nullptr;
    operations::require_shape(!takes_rows || needed == graph::count_of(shape), text("needs width ", needed));

    graph::Values inputs{takes_rows ? reshaped(value, {kRows, needed}).value : value.value};
    inputs.insert(inputs.end(), layer_values_[place].begin(), layer_values_[place].end());
    graph_.origin = std::make_shared<const graph::Origin>(
        graph::Origin{&own, values_.size(), outer, is_frozen || (outer && outer->is_frozen)});
    value.value = lower_layer(graph_, own, inputs);
    graph_.origin = outer;
    if (takes_rows) value = reshaped(value, with_row_axis(row_shape_after(own, {needed})));
  } catch (const Error&) {
    graph_.origin = outer;
    rethrow_after(text(layer->name(), " of ", graph::describe(shape), ": "));
  }
  return record({.kind = is_frozen ? "frozen" : "layer", .name = name, .inputs = {x.number_}}, value);
}

Var Trace::replay(const Program& program, std::vector<Var> inputs) {
  std::vector<Var>& made = inputs;
  for (const Statement& statement : std::span(program.statements).subspan(inputs.size())) {
    const std::string& kind = statement.kind;
    const operations::Given given{{}, statement.arguments};
    std::vector<Operand> operands;
    for (const std::int64_t number : statement.inputs) {
      if (number < 0 || number >= std::ssize(made))
        throw ValueError(text("statement ", made.size(), " reads statement ", number));
      operands.emplace_back(made[number]);
    }
    const auto first = [&] { return operands.empty() ? Var() : std::get<Var>(operands[0]); };
    if (kind == "output") return first();
    if (kind == "number") {
      made.push_back(number(statement.arguments.at(0)));
    } else if (kind == "constant") {
      made.push_back(constant(statement.arguments));
    } else if (kind == "parameter" || kind == "fixed") {
      Shape shape;
      for (std::size_t i = 0; i < statement.arguments.size(); ++i)
        shape.push_back(given.whole(i, "an extent", 1));
      made.push_back(parameter(kind == "fixed" ? ParameterSpec{statement.name, shape, AsLoaded(), Role::Fixed}
                                               : ParameterSpec{statement.name, shape, {}}));
    } else if (kind == "layer" || kind == "frozen") {
      const std::size_t place =
          std::ranges::find(program.layer_names, statement.name) - program.layer_names.begin();
      made.push_back(layer(statement.name, program.layers.at(place), first(), kind == "frozen"));
    } else {
      made.push_back(call(kind, operands, statement.arguments));
    }
  }
  throw ValueError("there is no output");
}

}  // namespace hl::detail
