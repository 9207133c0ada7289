#include <algorithm>

#include "graph/memory.hpp"
#include "graph/passes.hpp"
#include "operations/operation.hpp"
#include "tensor/text.hpp"

namespace hl::operations {
namespace {

/// Checks that the tensors agree, and gives their device and the type of those that are not indices.
graph::MemoryOptions common_place(std::string_view name, const std::vector<detail::Operand>& operands) {
  const Definition& definition = find(name);
  const Tensor* first = nullptr;
  const Tensor* typed = nullptr;
  for (int i = 0; i < std::ssize(operands); ++i) {
    const auto* tensor = std::get_if<Tensor>(&operands[i]);
    if (tensor == nullptr) continue;
    first = first != nullptr ? first : tensor;
    require_same_device(name, *first, *tensor);
    if (i == definition.any_type) continue;
    typed = typed != nullptr ? typed : tensor;
    if (!definition.takes_integers) require_float(name, *tensor);
    require_alike(name, *typed, *tensor);
  }
  if (first == nullptr || definition.needs_trace)
    throw ValueError(text(name, ": needs a ", definition.needs_trace ? "Var" : "tensor or a Var"));
  return {
      .rows = 0, .compute_type = typed != nullptr ? typed->dtype() : DType::F32, .device = first->device()};
}

}  // namespace

Tensor run(std::string_view name, const std::vector<detail::Operand>& operands,
           const std::vector<double>& arguments) {
  const graph::MemoryOptions place = common_place(name, operands);
  graph::Graph graph;
  Given given{{}, arguments};
  for (const detail::Operand& operand : operands) {
    const auto* tensor = std::get_if<Tensor>(&operand);
    if (tensor == nullptr) {
      given.operands.push_back(filled(graph, {}, static_cast<float>(std::get<double>(operand))));
    } else {
      const bool is_usual = tensor->dtype() == place.compute_type && is_float(tensor->dtype());
      given.operands.emplace_back(
          graph, graph.declare({tensor->shape(), is_usual ? std::nullopt : std::optional(tensor->dtype())}));
    }
  }
  Term made = build(name, given);
  const DType dtype = find(name).gives_fp32 ? DType::F32 : place.compute_type;
  if (made.dtype().value_or(place.compute_type) != dtype || graph.nodes.empty())
    made = graph::make(graph::Convert{dtype}, {made});
  Tensor result = Tensor::empty(made.shape(), dtype, place.device);
  if (result.numel() == 0) return result;

  graph::fuse_elementwise(graph, {made.value}, place.compute_type);
  graph::Frame frame(graph);
  frame.generates_kernels = false;
  frame.tensors[made.value] = result;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&operands[i]))
      frame.tensors[given[i].value] = tensor->contiguous();
  }
  graph::allocate(graph, frame, place);
  graph::run(graph.nodes, frame);
  return result;
}

}  // namespace hl::operations
