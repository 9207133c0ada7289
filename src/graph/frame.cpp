#include "graph/frame.hpp"

#include <algorithm>
#include <stdexcept>
#include <typeinfo>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"

namespace hl::graph {
namespace {

template <class... Kinds>
void throw_if_one_of(const std::exception& error, const std::string& message) {
  ((typeid(error) == typeid(Kinds) ? throw Kinds(message) : void()), ...);
}

}  // namespace

void Frame::bind_parameters(const Graph& graph, const std::vector<Tensor>& parameters,
                            const std::vector<Tensor>& in_fp32) {
  for (std::size_t i = 0; i < parameters.size(); ++i) tensors[graph.parameters[i]] = parameters[i];
  for (std::size_t i = 0; i < in_fp32.size(); ++i) exact[graph.parameters[i]] = in_fp32[i];
}

Frame Frame::first_rows(const Graph& graph, std::int64_t rows) const {
  Frame cut = *this;
  for (Value value = 1; value < tensors.size(); ++value) {
    const Shape& shape = graph.types[value].shape;
    if (tensors[value].defined() && !shape.empty() && shape[0] == kRows)
      cut.tensors[value] = tensors[value].slice(0, 0, rows);
  }
  return cut;
}

void run(const Node& node, const Frame& frame) {
  if (std::ranges::none_of(node.outputs, [&](Value value) { return frame.tensors[value].defined(); })) return;
  try {
    std::visit([&](const auto& kind) { kind.run(Call(node, frame)); }, node.operation);
  } catch (const std::exception& error) {
    std::string message = error.what();
    for (const Origin* origin = node.origin.get(); origin != nullptr; origin = origin->outer.get()) {
      message = text("layer ", origin->position, ", ", origin->layer->name(), ", ",
                     node.is_backward ? "backward" : "forward", ": ", message);
    }
    throw_if_one_of<Error, ShapeError, TypeError, DeviceError, ValueError, DataError, OutOfMemory,
                    std::runtime_error, std::logic_error, std::invalid_argument, std::out_of_range>(error,
                                                                                                    message);
    throw;
  }
}

void run(std::span<const Node> nodes, const Frame& frame) {
  for (const Node& node : nodes) run(node, frame);
}

}  // namespace hl::graph
