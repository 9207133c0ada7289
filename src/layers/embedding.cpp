#include "hotloop/input_layers.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"
#include "layers/calls.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

// On a GPU, a warp takes each bucket of a table's gradient.
constexpr std::int64_t kBuckets = 1024;
constexpr std::int64_t kSearchers = 32;

/// Neighbouring columns of the input and what they become: numbers that pass, or one table's vectors.
struct Stretch {
  std::int64_t from, inputs;
  std::int64_t to, outputs;
  std::optional<std::size_t> table;

  [[nodiscard]] Tensor of_input(const Tensor& matrix) const { return matrix.slice(1, from, from + inputs); }
  [[nodiscard]] Tensor of_output(const Tensor& matrix) const { return matrix.slice(1, to, to + outputs); }
};

std::vector<Stretch> stretches_of(std::int64_t inputs, const std::vector<CategoricalColumn>& columns) {
  std::vector<Stretch> stretches;
  std::int64_t from = 0;
  std::int64_t to = 0;
  const auto add = [&](std::int64_t taken, std::int64_t made, std::optional<std::size_t> table) {
    if (taken > 0) stretches.push_back({from, taken, to, made, table});
    from += taken;
    to = checked_count("Embedding", {to + made});
  };
  for (std::size_t i = 0; i < columns.size(); ++i) {
    add(columns[i].column - from, columns[i].column - from, std::nullopt);
    add(1, columns[i].width, i);
  }
  add(inputs - from, inputs - from, std::nullopt);
  return stretches;
}

rows::Categories categories_of(const Stretch& stretch, std::int64_t count, const Tensor& input,
                               const Tensor& vectors) {
  return {stretch.of_input(input).data<float>(), input.size(1), count,
          rows::floats(stretch.of_output(vectors)), vectors.size(1)};
}

}  // namespace

Embedding::Embedding(std::int64_t inputs, std::vector<CategoricalColumn> columns)
    : inputs_(inputs), columns_(std::move(columns)) {
  const auto require = [](bool holds, const char* setting, const std::string& rule, std::int64_t value) {
    require_setting(holds, "Embedding", setting, rule, static_cast<double>(value));
  };
  require(inputs >= 1, "the input width", "at least 1", inputs);
  std::int64_t next = 0;
  for (const CategoricalColumn& own : columns_) {
    require(own.column >= next && own.column < inputs, "each column",
            text("after the one before and below ", inputs), own.column);
    require(own.categories >= 1 && own.categories <= (1 << 24), "the number of categories", "from 1 to 2^24",
            own.categories);
    require(own.width >= 1 && own.width <= (1 << 24), "a vector's width", "from 1 to 2^24", own.width);
    next = own.column + 1;
  }
}

std::string Embedding::name() const {
  return text("Embedding(", inputs_, ", ", columns_.size(), " categorical)");
}

LayerDescription Embedding::description() const {
  LayerDescription result{"Embedding", {static_cast<double>(inputs_)}};
  for (const CategoricalColumn& own : columns_) {
    for (const std::int64_t number : {own.column, own.categories, own.width})
      result.arguments.push_back(static_cast<double>(number));
  }
  return result;
}

std::int64_t Embedding::output_width(std::int64_t /*input_width*/) const {
  const Stretch last = stretches_of(inputs_, columns_).back();
  return last.to + last.outputs;
}

std::vector<ParameterSpec> Embedding::parameters() const {
  std::vector<ParameterSpec> specs;
  specs.reserve(columns_.size());
  for (const CategoricalColumn& own : columns_)
    specs.push_back({text(specs.size(), ".weight"), {own.categories, own.width}, init::normal()});
  return specs;
}

void Embedding::forward(const LayerContext& context, const Tensor& input, const Tensor& output) const {
  check_forward(*this, context, input, output);
  for (const Stretch& stretch : stretches_of(inputs_, columns_)) {
    if (const std::optional<std::size_t> table = stretch.table) {
      rows::run(stretch.of_output(output),
                rows::LookUp{categories_of(stretch, columns_[*table].categories, input, output),
                             exact_parameter(context, *table)});
    } else {
      ops::copy(stretch.of_input(input), stretch.of_output(output));
    }
  }
}

void Embedding::backward(const LayerContext& context, const Tensor& input, const Tensor& output,
                         const Tensor& output_gradient, const Tensor& input_gradient) const {
  check_backward(*this, context, input, output, output_gradient, input_gradient);
  for (const Stretch& stretch : stretches_of(inputs_, columns_)) {
    const std::optional<std::size_t> table = stretch.table;
    if (input_gradient.defined())
      ops::copy(table ? ops::Operand(0.0) : stretch.of_output(output_gradient),
                stretch.of_input(input_gradient));
    if (!table || context.gradients.empty()) continue;
    const Tensor& gradient = context.gradients[*table];
    const std::int64_t buckets = input.device().is_cpu() ? 1 : kBuckets;
    ops::copy(0.0, gradient);
    rows::run(input.device(), buckets, kSearchers,
              rows::TableGradient{categories_of(stretch, gradient.size(0), input, output_gradient),
                                  input.size(0), gradient.size(1), buckets, gradient.data<float>()});
  }
}

}  // namespace hl
