#include "train/data_checks.hpp"

#include <algorithm>
#include <cmath>

#include "hotloop/error.hpp"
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

}  // namespace

Dataset checked_inputs(std::string_view operation, const Tensor& inputs, float scale,
                       const TrainingState& state) {
  if (!std::isfinite(scale))
    throw ValueError(text(operation, ": input_scale must be finite, but is ", scale));
  return {as_matrix(operation, "inputs", inputs, state.model().widths.front(), "the model"), {}, scale};
}

Dataset checked_rows(std::string_view operation, const Dataset& data, const TrainingState& state) {
  Dataset rows = checked_inputs(operation, data.inputs, data.input_scale, state);
  const AnyLoss& loss = state.settings().loss;
  const bool labels = takes_labels(loss);
  if (data.targets.defined() && is_float(data.targets.dtype()) == labels) {
    throw TypeError(text(operation, ": ", name_of(loss), " needs ",
                         labels ? "int32 or u8 labels" : "fp32 or bf16 targets", ", but got ",
                         to_string(data.targets.dtype())));
  }
  rows.targets =
      as_matrix(operation, "targets", data.targets, labels ? 1 : state.model().widths.back(), name_of(loss));
  if (rows.targets.size(0) != rows.rows()) {
    throw ShapeError(text(operation, ": inputs ", to_string(data.inputs.shape()), " and targets ",
                          to_string(data.targets.shape()), " differ in their rows"));
  }
  return rows;
}

Dataset uploaded_rows(std::string_view operation, const Dataset& data, const TrainingState& state) {
  const Dataset rows = checked_rows(operation, data, state);
  if (takes_labels(state.settings().loss)) {
    const std::int64_t classes = state.model().widths.back();
    const std::vector<std::int32_t> labels = rows.targets.to_vector<std::int32_t>();
    const auto bad =
        std::ranges::find_if(labels, [&](std::int32_t label) { return label < 0 || label >= classes; });
    if (bad != labels.end()) throw_bad_label(operation, bad - labels.begin(), *bad, classes);
  }
  return rows.to(state.settings().device);
}

void throw_bad_label(std::string_view operation, std::int64_t row, std::int64_t label, std::int64_t classes) {
  throw DataError(text(operation, ": row ", row, " has label ", label, ", but the model's ", classes,
                       " classes are 0 to ", classes - 1));
}

}  // namespace hl
