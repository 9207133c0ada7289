#include "train/step_runner.hpp"

#include <algorithm>

#include "graph/differentiate.hpp"
#include "graph/passes.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"
#include "kernels/scratch.hpp"

namespace hl {
namespace {

/// A chain with more parameters than this never holds a step's whole gradient: each part is applied as it is
/// made.
constexpr std::int64_t kSlabElements = std::int64_t{1} << 23U;
/// Up to this many elements in the widest activation, one kernel leaves much of a GPU idle.
constexpr std::int64_t kSmallElements = std::int64_t{1} << 19U;
constexpr std::int64_t kSmallScratchBytes = std::int64_t{4} << 20U;
constexpr std::int64_t kLargeScratchBytes = std::int64_t{16} << 20U;
constexpr std::size_t kSideLanes = 3;

Tensor flat_zeros_if(bool wanted, const TrainingState& state, DType dtype) {
  return wanted ? lasting_zeros({state.model().count}, dtype, state.settings().device) : Tensor();
}

}  // namespace

StepRunner::StepRunner(const TrainingState& state, bool branches)
    : state_(state),
      settings_(state.settings()),
      branches_(branches),
      rounded_(flat_zeros_if(settings_.compute_type() == DType::BF16, state, DType::BF16)),
      gradients_(flat_zeros_if(state.model().count <= kSlabElements || settings_.needs_whole_gradient() ||
                                   state.model().graph.is_traced,
                               state, DType::F32)),
      updater_(state, rounded_),
      forward_(state.model(), state.weights(), rounded_, settings_.precision, state.noise(),
               state.model().is_objective ? settings_.batch : 0) {
  ops::prepare_matmul(settings_.device);
  prepare({}, settings_.rows_reserved());
}

void StepRunner::prepare(StepKind kind, std::int64_t rows) {
  const Device device = settings_.device;
  if (rows > capacity_) {
    Stream::current(device).synchronize();  // Queued steps may still use the old buffers.
    capacity_ = 0;                          // If memory runs out below, the next call starts over.
    plans_.clear();
    side_lanes_.clear();
    is_small_ = !in_slabs() && rows <= kSmallElements / std::ranges::max(state_.model().widths);
    const std::int64_t scratch_bytes = device.is_cpu() ? 0
                                       : is_small_     ? kSmallScratchBytes
                                                       : kLargeScratchBytes;
    scratch_ = lasting_zeros({scratch_bytes}, DType::U8, device);
    while (is_small_ && branches_ && side_lanes_.size() < kSideLanes)
      side_lanes_.push_back({Stream(device), lasting_zeros({scratch_bytes}, DType::U8, device)});
  }
  if (plans_.contains(kind)) return;
  const std::int64_t room = std::max(rows, capacity_);
  Plan made = plan(kind);
  graph::allocate(made.graph, made.frame,
                  {.rows = room,
                   .compute_type = settings_.compute_type(),
                   .device = device,
                   .reuses = side_lanes_.empty(),
                   .lasts = true,
                   .fed = made.graph.inputs(),
                   .results = {made.input_gradient}});
  graph::compile_kernels(made.graph, made.frame);
  plans_.emplace(kind, std::move(made));
  capacity_ = room;
}

StepRunner::Plan StepRunner::plan(StepKind kind) const {
  const ModelStorage& model = state_.model();
  Plan plan{model.graph};
  graph::Graph& graph = plan.graph;
  const bool labels = takes_labels(settings_.loss);
  const std::optional<DType> slopes_type = graph.types[graph.output].dtype;
  if (!model.is_objective)
    plan.targets =
        graph.declare({{graph::kRows, labels ? 1 : model.widths.back()}, labels ? DType::I32 : DType::F32});
  const graph::Value outputs = graph::widened_output(graph, settings_.compute_type());
  graph::Values inputs{outputs, model.is_objective ? outputs : plan.targets};
  if (kind.has_weights)
    inputs.push_back(plan.sample_weights = graph.declare({{graph::kRows, 1}, DType::F32}));
  plan.row_losses = graph.apply(graph::Loss{settings_.loss}, inputs);
  const graph::Values of_loss = graph.nodes.back().outputs;
  graph.types[of_loss[graph::Loss::Slopes]].dtype = slopes_type;
  if (of_loss.size() > graph::Loss::RowWeights) plan.row_weights = of_loss[graph::Loss::RowWeights];

  graph::Values wanted;
  std::vector<const ModelStorage::Slot*> slots;
  for (std::size_t i = 0; i < model.slots.size(); ++i) {
    if (settings_.treatments[i].kind == math::Treatment::None) continue;
    wanted.push_back(graph.parameters[i]);
    slots.push_back(&model.slots[i]);
  }
  if (kind.input_gradient) wanted.push_back(graph.input);
  const graph::Values gradients =
      graph::differentiate(graph, graph.output, of_loss[graph::Loss::Slopes], wanted);
  if (kind.input_gradient) plan.input_gradient = gradients.back();

  graph::widen_products(graph);
  graph::fuse_relus(graph);
  if (is_small_ && settings_.device.is_cuda() && rounded_.defined()) graph::fuse_head(graph);
  graph::fuse_bias_gradients(graph);
  if (graph.is_traced) graph::fuse_elementwise(graph, gradients, settings_.compute_type());
  graph::reuse_upstream_gradients(graph);
  if (in_slabs()) graph::delay_weight_gradients(graph);

  plan.frame = frame_on(graph, model, state_.weights(), rounded_);
  plan.frame.precision = settings_.precision;
  plan.frame.training = true;
  plan.frame.noise = state_.noise();
  for (std::size_t i = 0; i < slots.size(); ++i) {
    plan.offsets[gradients[i]] = slots[i]->offset;
    if (!in_slabs()) plan.frame.tensors[gradients[i]] = slots[i]->in(gradients_);
  }
  for (const graph::Node& node : graph.nodes) {
    if (!in_slabs() || node.as<graph::Product>() == nullptr || !plan.offsets.contains(node.outputs[0]))
      continue;
    Shape& slab = graph.types[node.outputs[0]].shape;
    slab[0] = std::min<std::int64_t>(
        slab[0], math::round_up<math::i64>(math::ceil_div(kSlabElements, slab[1]), math::Treatment::kBlock));
  }
  return plan;
}

const graph::Frame& StepRunner::Plan::on(std::int64_t count) {
  if (count != rows) batch = frame.first_rows(graph, count);
  rows = count;
  return batch;
}

void StepRunner::load_weights() const {
  if (rounded_.defined()) ops::copy(state_.weights(), rounded_);
}

void StepRunner::gather(StepKind kind, const Dataset& data, const math::Batching& batching, std::int64_t rows,
                        bool after_update) {
  Plan& plan = plans_.at(kind);
  const graph::Frame& frame = plan.on(rows);
  Dataset batch = inputs_in(plan.graph, frame);
  if (plan.targets != 0) batch.targets = frame.tensors[plan.targets];
  batch.weights = frame.tensors[plan.sample_weights];
  // A whole update is the step's last kernel and touches nothing of a batch, so the two may overlap.
  ops::gather(data, batching, state_.step_state(), batch,
              after_update && gradients_.numel() > 0 && !in_slabs());
}

void StepRunner::run(StepKind kind, const math::Batching& batching, std::int64_t rows, bool updates) {
  const ScratchScope lend(scratch_);
  Plan& plan = plans_.at(kind);
  const graph::Frame& frame = plan.on(rows);
  const bool finishes_apart = updates && settings_.needs_whole_gradient();
  forks_ = 0;
  for (const graph::Node& node : plan.graph.nodes) {
    const bool is_aside = !side_lanes_.empty() && &node != &plan.graph.nodes.back() &&
                          node.outputs.size() == 1 && plan.offsets.contains(node.outputs[0]);
    if (is_aside) {
      branch([&] { graph::run(node, frame); });
    } else {
      in_slabs() ? run_in_slabs(plan, node, updates) : graph::run(node, frame);
    }
    if (node.outputs[0] != plan.row_losses) continue;
    branch([&] {
      updater_.record(updates && !finishes_apart ? Record::Step : Record::Pass, batching,
                      frame.tensors[plan.row_losses], frame.tensors[plan.row_weights],
                      frame.tensors[plan.targets]);
    });
  }
  for (std::size_t lane = 0; lane < std::min(forks_, side_lanes_.size()); ++lane)
    Stream::current(settings_.device).wait_for(side_lanes_[lane].stream);

  if (finishes_apart) {
    updater_.finish_step(batching, gradients_);
  } else if (!in_slabs()) {
    consume(gradients_, 0, updates);
  }
}

void StepRunner::run_in_slabs(const Plan& plan, const graph::Node& node, bool updates) const {
  const std::vector<Tensor>& tensors = plan.batch.tensors;
  if (node.as<graph::Product>() == nullptr || !plan.offsets.contains(node.outputs[0])) {
    graph::run(node, plan.batch);
    for (const graph::Value value : node.outputs) {
      if (plan.offsets.contains(value)) consume(tensors[value], plan.offsets.at(value), updates);
    }
    return;
  }
  const auto& product = std::get<graph::Product>(node.operation);
  const Tensor a = product.transposes_a ? tensors[node.inputs[0]].transpose() : tensors[node.inputs[0]];
  const Tensor b = product.transposes_b ? tensors[node.inputs[1]].transpose() : tensors[node.inputs[1]];
  const Tensor& room = tensors[node.outputs[0]];
  for (std::int64_t begin = 0; begin < a.size(0); begin += room.size(0)) {
    const Tensor slab = room.slice(0, 0, std::min(room.size(0), a.size(0) - begin));
    ops::matmul(a.slice(0, begin, begin + slab.size(0)), b, slab, {settings_.precision});
    consume(slab, plan.offsets.at(node.outputs[0]) + begin * slab.size(1), updates);
  }
}

void StepRunner::consume(const Tensor& gradients, std::int64_t offset, bool updates) const {
  updates ? updater_.update(gradients, offset) : updater_.collect(gradients, offset);
}

void StepRunner::branch(const std::function<void()>& work) {
  if (side_lanes_.empty()) return work();
  const SideLane& side = side_lanes_[forks_++ % side_lanes_.size()];
  side.stream.wait_for(Stream::current(settings_.device));
  const StreamScope scope(side.stream);
  const ScratchScope lend(side.scratch);
  work();
}

Tensor StepRunner::input_gradient(StepKind kind, const Dataset& batch) {
  if (!kind.input_gradient) return {};
  Plan& plan = plans_.at(kind);
  const Tensor& unscaled = plan.on(batch.rows()).tensors[plan.input_gradient];
  Tensor result = Tensor::empty(unscaled.shape(), DType::F32, settings_.device);
  rows::run_on_elements(result, rows::ScaleGradient{state_.step_state(), batch.input_scale,
                                                    rows::floats(unscaled), result.data<float>()});
  return result;
}

}  // namespace hl
