#include "train/node_pass.hpp"

#include <algorithm>

#include "graph/differentiate.hpp"
#include "graph/passes.hpp"
#include "kernels/ops.hpp"
#include "kernels/scratch.hpp"
#include "train/evaluate.hpp"

namespace hl {
namespace {

constexpr std::int64_t kPassScratchBytes = std::int64_t{16} << 20U;

/// Whether the nodes can work on the caller's tensor as if it were their own.
bool can_stand_for(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype && tensor.is_contiguous() &&
         reinterpret_cast<std::uintptr_t>(tensor.raw_data()) % 16 == 0;
}

void copy_unless_same(const Tensor& from, const Tensor& to) {
  if (from.raw_data() != to.raw_data()) ops::copy(from, to);
}

}  // namespace

NodePass::NodePass(const ModelStorage& model, const Settings& settings, PassKind kind)
    : model_(model), settings_(settings), graph_(model.graph) {
  if (kind.gradients || kind.input_gradient) {
    add_gradients(kind);
  } else {
    result_ = graph_.output = graph::widened_output(graph_, settings.compute_type());
    if (kind.training) add_tracking();
  }
  graph::Values results{result_};
  for (const auto& [value, slot] : for_slots_) results.push_back(value);
  graph::widen_products(graph_);
  graph::fuse_relus(graph_);
  graph::fuse_bias_gradients(graph_);
  if (graph_.is_traced) graph::fuse_elementwise(graph_, results, settings.compute_type());
  graph::reuse_upstream_gradients(graph_);
}

// A tracked parameter's next value comes from the way back through the last node that reads it, and does not
// depend on the gradient that arrives there. So the node's own result stands in for that.
void NodePass::add_tracking() {
  std::vector<graph::Value> left = graph_.tracked;
  for (std::size_t i = graph_.nodes.size(); i-- > 0;) {
    const graph::Node node = graph_.nodes[i];
    if (node.is_frozen()) continue;
    graph::Values wanted;
    for (const graph::Value value : node.inputs) {
      if (std::erase(left, value) > 0) wanted.push_back(value);
    }
    if (wanted.empty()) continue;
    const graph::Values next = graph::differentiate(graph_, node.outputs[0], node.outputs[0], wanted);
    for (std::size_t own = 0; own < wanted.size(); ++own) {
      const auto slot = std::ranges::find(graph_.parameters, wanted[own]) - graph_.parameters.begin();
      for_slots_.emplace_back(next[own], &model_.slots[static_cast<std::size_t>(slot)]);
    }
  }
}

void NodePass::add_gradients(PassKind kind) {
  graph::Values wanted;
  for (std::size_t i = 0; kind.gradients && i < model_.slots.size(); ++i) {
    if (!settings_.treatments[i].is_trained()) continue;
    wanted.push_back(graph_.parameters[i]);
    for_slots_.emplace_back(0, &model_.slots[i]);
  }
  if (kind.input_gradient) wanted.push_back(graph_.input);
  seed_ = graph_.declare(graph_.types[graph_.output]);
  const graph::Values gradients = graph::differentiate(graph_, graph_.output, seed_, wanted);
  for (std::size_t i = 0; i < for_slots_.size(); ++i) for_slots_[i].first = gradients[i];
  if (kind.input_gradient) result_ = gradients.back();
}

void NodePass::run(const PassArguments& arguments, const Tensor& output_gradient, const Tensor& flat,
                   const Tensor& result) const {
  const Device device = settings_.device;
  const DType compute_type = settings_.compute_type();
  const std::int64_t rows = arguments.inputs.size(0);
  const Tensor scratch = Tensor::empty({device.is_cuda() ? kPassScratchBytes : 0}, DType::U8, device);
  const ScratchScope lend(scratch);
  const Tensor rounded = arguments.weights.to(compute_type);
  graph::Frame frame = frame_on(graph_, model_, arguments.weights, rounded);
  frame.precision = settings_.precision;
  frame.training = arguments.training;
  frame.noise = {settings_.noise_seed(), arguments.draw};

  const auto offer = [&](graph::Value value, const Tensor& tensor) {
    const graph::Type& type = graph_.types[value];
    if (value != 0 && !frame.tensors[value].defined() &&
        can_stand_for(tensor, type.dtype.value_or(compute_type)))
      frame.tensors[value] = tensor.reshape(graph::with_rows(type.shape, rows));
  };
  offer(graph_.input, arguments.inputs);
  offer(result_, result);
  graph::Values results{result_};
  for (const auto& [value, slot] : for_slots_) {
    // The nodes read a tracked parameter, so it may change only after them.
    if (seed_ != 0) offer(value, slot->in(flat));
    results.push_back(value);
  }
  graph::allocate(graph_, frame,
                  {.rows = rows,
                   .compute_type = compute_type,
                   .device = device,
                   .fed = {graph_.input, seed_},
                   .results = results});
  graph::compile_kernels(graph_, frame);

  const auto matrix = [&](graph::Value value) { return frame.tensors[value].reshape({rows, -1}); };
  copy_unless_same(arguments.inputs, matrix(graph_.input));
  if (seed_ != 0) ops::copy(output_gradient, matrix(seed_));  // The nodes may overwrite it.
  graph::run(graph_.nodes, frame);
  if (result_ != 0) copy_unless_same(matrix(result_), result);
  for (const auto& [value, slot] : for_slots_) copy_unless_same(frame.tensors[value], slot->in(flat));
}

}  // namespace hl
