#include "train/data_checks.hpp"

#include <algorithm>
#include <cmath>

#include "hotloop/error.hpp"
#include "hotloop/tensor_math.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

Tensor as_matrix(std::string_view operation, std::string_view role, const Tensor& tensor, std::int64_t width,
                 std::string_view needed_by) {
  if (!tensor.defined()) throw ValueError(text(operation, ": the ", role, " are undefined"));
  if (tensor.rank() == 0 ||
      checked_count(operation, {tensor.shape().begin() + 1, tensor.shape().end()}) != width) {
    throw ShapeError(text(operation, ": the ", role, " are ", to_string(tensor.shape()), ", but ", needed_by,
                          " needs [rows, ", width, "]"));
  }
  return tensor.rank() == 2 ? tensor : tensor.reshape({tensor.size(0), width});
}

/// The same, for a part that needs a row for each of the inputs.
Tensor matching(std::string_view operation, std::string_view role, const Tensor& tensor, std::int64_t width,
                std::string_view needed_by, const Tensor& inputs) {
  Tensor matrix = as_matrix(operation, role, tensor, width, needed_by);
  if (matrix.size(0) == inputs.size(0)) return matrix;
  throw ShapeError(text(operation, ": inputs ", to_string(inputs.shape()), " and ", role, " ",
                        to_string(tensor.shape()), " differ in their rows"));
}

template <class Holds>
void require_each(std::string_view operation, const Tensor& matrix, const std::string& what,
                  const std::string& rule, Holds holds) {
  const std::vector<float> values = matrix.to_vector();
  const auto bad = std::ranges::find_if_not(values, holds);
  if (bad == values.end()) return;
  throw DataError(text(operation, ": row ", (bad - values.begin()) / matrix.size(1), " has ", what, " ", *bad,
                       ", which must be ", rule));
}

/// Views the parts that an objective takes after the inputs as matrices.
void add_more_inputs(std::string_view operation, const Dataset& data, const graph::Graph& graph,
                     Dataset& rows) {
  std::vector<Tensor> parts = data.extras;
  if (data.targets.defined() || !parts.empty()) parts.insert(parts.begin(), data.targets);
  if (parts.size() != graph.more_inputs.size()) {
    throw ValueError(text(operation, ": the objective takes ", 1 + graph.more_inputs.size(),
                          " inputs, but the data set has ", 1 + parts.size(),
                          ", counting its inputs, targets and extras"));
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::string role = i == 0 ? "targets" : text("extras[", i - 1, "]");
    (i == 0 ? rows.targets : rows.extras.emplace_back()) =
        matching(operation, role, parts[i], graph.width(graph.more_inputs[i]), "the objective", data.inputs);
  }
}

void add_targets(std::string_view operation, const Dataset& data, const TrainingState& state, Dataset& rows) {
  if (!data.extras.empty())
    throw ValueError(text(operation, ": the data set has extras, which only an Objective takes"));
  const AnyLoss& loss = state.settings().loss;
  const bool labels = takes_labels(loss);
  const bool takes_any = std::holds_alternative<math::BinaryCrossEntropy>(loss);
  if (data.targets.defined() && is_float(data.targets.dtype()) == labels && !takes_any) {
    throw TypeError(text(operation, ": ", name_of(loss), " needs ",
                         labels ? "int32 or u8 labels" : "fp32 or bf16 targets", ", but got ",
                         to_string(data.targets.dtype())));
  }
  rows.targets = matching(operation, "targets", data.targets, labels ? 1 : state.model().widths.back(),
                          name_of(loss), data.inputs);
}

}  // namespace

void check_categories(std::string_view operation, const Dataset& rows, const Sequential& model) {
  const graph::Graph& graph = ModelStorage::of(model).graph;
  const auto* lookup = graph.nodes.front().as<graph::Lookup>();
  if (lookup == nullptr || graph.nodes.front().inputs[0] != graph.input) return;
  for (const CategoricalColumn& own : lookup->columns) {
    require_each(operation, rows.inputs.slice(1, own.column, own.column + 1),
                 text("in column ", own.column, " the category"),
                 text("a whole number from 0 to ", own.categories - 1), [&](float stored) {
                   const float code = stored * rows.input_scale;
                   return code >= 0.0F && code < static_cast<float>(own.categories) &&
                          code == std::floor(code);
                 });
  }
}

float scale_for(const Tensor& inputs, float given, float trained) {
  const bool are_raw =
      given == 1.0F && trained != std::floor(trained) && inputs.defined() && !is_float(inputs.dtype());
  return are_raw ? trained : given;
}

float scale_after(const Dataset& rows, float trained) {
  return rows.input_scale == 1.0F && is_float(rows.inputs.dtype()) ? trained : rows.input_scale;
}

Dataset checked_inputs(std::string_view operation, const Tensor& inputs, float scale,
                       const Sequential& model) {
  if (!std::isfinite(scale))
    throw ValueError(text(operation, ": input_scale must be finite, but is ", scale));
  const Tensor matrix = as_matrix(operation, "inputs", inputs, model.input_width(),
                                  ModelStorage::of(model).is_objective ? "the objective" : "the model");
  return {matrix, {}, scale_for(matrix, scale, model.input_scale())};
}

Dataset checked_cells(std::string_view operation, const Dataset& data, const Sequential& model) {
  if (data.inputs.dtype() != DType::F32 || data.inputs.rank() != 2 || !data.inputs.is_contiguous() ||
      data.expansion.features.size(0) != model.input_width())
    throw ShapeError(text(operation, ": the expansion does not fit the inputs or the model"));
  return {.inputs = data.inputs, .input_scale = data.input_scale, .expansion = data.expansion};
}

Dataset checked_rows(std::string_view operation, const Dataset& data, const TrainingState& state) {
  Dataset rows = data.expansion.defined()
                     ? checked_cells(operation, data, state.handle())
                     : checked_inputs(operation, data.inputs, data.input_scale, state.handle());
  state.model().is_objective ? add_more_inputs(operation, data, state.model().graph, rows)
                             : add_targets(operation, data, state, rows);
  if (data.weights.defined() && !state.model().gives_rows)
    throw ValueError(
        text(operation,
             ": weights need a loss for each row, but the objective gives a scalar; leave out its mean"));
  if (data.weights.defined())
    rows.weights = matching(operation, "weights", data.weights, 1, "a data set", data.inputs).to(DType::F32);
  return rows;
}

Dataset verified_rows(std::string_view operation, const Dataset& data, const TrainingState& state) {
  Dataset rows = checked_rows(operation, data, state);
  if (takes_labels(state.settings().loss)) {
    const std::int64_t classes = state.model().widths.back();
    const std::vector<std::int32_t> labels = rows.targets.to_vector<std::int32_t>();
    const auto bad =
        std::ranges::find_if(labels, [&](std::int32_t label) { return label < 0 || label >= classes; });
    if (bad != labels.end()) throw_bad_label(operation, bad - labels.begin(), *bad, classes);
  }
  if (std::holds_alternative<math::BinaryCrossEntropy>(state.settings().loss)) {
    require_each(operation, rows.targets, "target", "from 0 to 1",
                 [](float target) { return target >= 0.0F && target <= 1.0F; });
  }
  if (rows.weights.defined()) {
    require_each(operation, rows.weights, "weight", "finite and not negative",
                 [](float weight) { return weight >= 0.0F && std::isfinite(weight); });
    const double largest = rows.rows() > 0 ? max(rows.weights).item() : 1.0;
    if (largest == 0.0) throw DataError(text(operation, ": every row has weight 0"));
    if (!is_usable_weight(largest))
      throw DataError(
          text(operation, ": the largest of the weights must be ", kUsableWeights, ", but is ", largest));
  }
  check_categories(operation, rows, state.handle());
  return rows;
}

void throw_bad_label(std::string_view operation, std::int64_t row, std::int64_t label, std::int64_t classes) {
  throw DataError(text(operation, ": row ", row, " has label ", label, ", but the model's ", classes,
                       " classes are 0 to ", classes - 1));
}

}  // namespace hl
