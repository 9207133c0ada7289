#include "formats/export/c_network.hpp"

#include <algorithm>
#include <limits>

#include "formats/export/c_statements.hpp"
#include "tensor/text.hpp"

namespace hl::io::c {
namespace {

constexpr const char* kLinear = R"(
static inline void @_linear(const float *x, int n, const float *weight, const float *bias, float *y, int m) {
  for (int j = 0; j < m; ++j, weight += n) {
    float sum = 0;
    for (int i = 0; i < n; ++i) sum += weight[i] * x[i];
    y[j] = bias ? sum + bias[j] : sum;
  }
}
)";

constexpr const char* kNormalize = R"(
/* With a bias this is LayerNorm, and without one RMSNorm. */
static inline void @_normalize(float *x, int n, float eps, const float *weight, const float *bias) {
  float mean = 0, squares = 0;
  for (int i = 0; bias && i < n; ++i) mean += x[i];
  mean /= (float)n;
  for (int i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const float scale = 1 / sqrtf(squares / (float)n + eps);
  for (int i = 0; i < n; ++i) x[i] = (x[i] - mean) * scale * weight[i] + (bias ? bias[i] : 0);
}
)";

constexpr const char* kSoftmax = R"(
static inline void @_softmax(float *x, int n, int logarithm) {
  float largest = x[0], sum = 0;
  for (int i = 1; i < n; ++i) largest = x[i] > largest ? x[i] : largest;
  for (int i = 0; i < n; ++i) sum += expf(x[i] - largest);
  for (int i = 0; i < n; ++i) x[i] = logarithm ? x[i] - largest - logf(sum) : expf(x[i] - largest) / sum;
}
)";

/// Whether running a node on one row alone gives that row of what it gives on a batch.
bool keeps_rows_apart(const FrozenModel& model, const graph::Node& node) {
  const auto row_axes = [&](graph::Value value) { return std::ranges::count(model.shape(value), kRows); };
  const graph::Value result = node.outputs[0];
  if (row_axes(result) == 0) return std::ranges::none_of(node.inputs, row_axes);
  const auto* gather = node.as<graph::Gather>();
  const auto* scatter = node.as<graph::Scatter>();
  if ((gather != nullptr && model.shape(node.inputs[0])[gather->axis] == kRows) ||
      (scatter != nullptr && scatter->length == kRows))
    return false;
  const auto has_rows_first = [&](graph::Value value) {
    return row_axes(value) == 0 || (row_axes(value) == 1 && model.shape(value)[0] == kRows);
  };
  return has_rows_first(result) && std::ranges::all_of(node.inputs, has_rows_first);
}

void require_one_row_to_serve(const FrozenModel& model) {
  for (const graph::Node& node : model.graph.nodes) {
    if (!keeps_rows_apart(model, node))
      refuse_to_export(node,
                       "mixes the rows or moves them to another axis, while a C header computes one row");
    if (graph::count_of(model.shape(node.outputs[0])) > std::numeric_limits<std::int32_t>::max())
      refuse_to_export(node, "has a value with more elements than a C int counts");
  }
}

}  // namespace

std::string networks(const std::vector<Sequential>& models, bool scales) {
  std::string weights;
  std::string functions;
  for (std::size_t i = 0; i < models.size(); ++i) {
    const FrozenModel model = freeze(models[i], scales);
    require_one_row_to_serve(model);
    const std::string name = models.size() == 1 ? "@_forward" : text("@_member", i);
    Memory memory(model, models.size() == 1 ? "@_weights" : name + "_weights");
    const std::string body = statements(model, memory);
    const std::string result = memory.name(model.graph.output);
    weights += memory.static_arrays();
    functions +=
        text("\n/* A network alone: @_inputs values in, @_outputs out. */\nstatic inline void ", name,
             "(const float *input, float *output) {\n", memory.buffers(),
             body.find("input") == std::string::npos ? "  (void)input;\n" : "", body, "  memmove(output, ",
             result, ", ", models[i].output_width(), " * sizeof *output);\n}\n");
  }
  return text("enum { @_inputs = ", models[0].input_width(), ", @_outputs = ", models[0].output_width(),
              " };\n", weights, kLinear, functions.find("@_normalize") != std::string::npos ? kNormalize : "",
              kSoftmax, functions);
}

}  // namespace hl::io::c
