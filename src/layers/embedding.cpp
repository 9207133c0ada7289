#include "hotloop/input_layers.hpp"

#include "graph/graph.hpp"
#include "hotloop/error.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {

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
  return graph::Lookup{columns_}.types({{{graph::kRows, inputs_}}})[0].shape[1];
}

std::vector<ParameterSpec> Embedding::parameters() const {
  std::vector<ParameterSpec> specs;
  specs.reserve(columns_.size());
  for (const CategoricalColumn& own : columns_)
    specs.push_back({text(specs.size(), ".weight"), {own.categories, own.width}, init::normal()});
  return specs;
}

graph::Value Embedding::lower(graph::Graph& graph, const graph::Values& inputs) const {
  // A value that has been rounded may not hold its categories exactly.
  if (graph.types[inputs[0]].dtype != DType::F32)
    throw ValueError(text("layer ", graph.origin->path(), ", ", name(), ", must be the first of its model"));
  return graph.apply(graph::Lookup{columns_}, inputs);
}

}  // namespace hl
