#include "graph/frame.hpp"

#include <algorithm>

#include "tensor/text.hpp"

namespace hl::detail::graph {

void Frame::bind_parameters(const Graph& graph, const std::vector<Tensor>& parameters,
                            const std::vector<Tensor>& in_fp32) {
  for (std::size_t i = 0; i < parameters.size(); ++i) tensors[graph.parameters[i]] = parameters[i];
  for (std::size_t i = 0; i < in_fp32.size(); ++i) exact[graph.parameters[i]] = in_fp32[i];
}

Frame Frame::first_rows(const Graph& graph, std::int64_t rows) const {
  Frame cut = *this;
  for (Value value = 1; value < tensors.size(); ++value) {
    const Shape& shape = graph.types[value].shape;
    const Tensor& whole = tensors[value];
    if (whole.defined() && std::ranges::count(shape, kRows) > 0)
      cut.tensors[value] =
          Tensor::wrap(whole.raw_data(), with_rows(shape, rows), whole.dtype(), whole.device());
  }
  return cut;
}

void run(const Node& node, const Frame& frame) {
  if (std::ranges::none_of(node.outputs, [&](Value value) { return frame.tensors[value].defined(); })) return;
  try {
    std::visit([&](const auto& kind) { kind.run(Call(node, frame)); }, node.operation);
  } catch (const std::exception&) {
    std::string place;
    for (const Origin* origin = node.origin.get(); origin != nullptr; origin = origin->outer.get()) {
      place = text("layer ", origin->position, ", ", origin->layer->name(), ", ",
                   node.is_backward ? "backward" : "forward", ": ", place);
    }
    rethrow_after(place);
  }
}

void run(std::span<const Node> nodes, const Frame& frame) {
  for (const Node& node : nodes) run(node, frame);
}

}  // namespace hl::detail::graph
