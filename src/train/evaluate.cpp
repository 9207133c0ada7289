#include "train/evaluate.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "graph/differentiate.hpp"
#include "graph/passes.hpp"
#include "hotloop/poll.hpp"
#include "hotloop/tensor_math.hpp"
#include "kernels/dataset_parts.hpp"
#include "kernels/ops.hpp"
#include "train/data_checks.hpp"

namespace hl {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
/// Inputs on another device come over in pieces of this size, so they need not fit at once.
constexpr std::int64_t kUploadedElements = std::int64_t{1} << 25U;
/// A forward pass works through its rows in pieces whose widest activation is about this large.
constexpr std::int64_t kPieceElements = std::int64_t{1} << 24U;

/// The most values of one row that are alive at a time.
std::int64_t live_values(const ModelStorage& model) {
  std::int64_t most = 1;
  for (const graph::Node& node : model.graph.nodes) {
    std::int64_t own =
        model.graph.width(node.inputs.empty() ? 0 : node.inputs[0]) + model.graph.width(node.outputs[0]);
    for (const graph::Value value : node.outputs) own += model.graph.width(value);
    most = std::max(most, own);
  }
  return most;
}

/// Patches and other working memory count in a traced model, where they may dwarf the activations.
std::int64_t rows_in_piece(const ModelStorage& model) {
  constexpr std::int64_t kRowsThatPair = 1024;
  const auto pairs_rows = [](const graph::Type& type) { return std::ranges::count(type.shape, kRows) > 1; };
  if (std::ranges::any_of(model.graph.types, pairs_rows)) return kRowsThatPair;
  return math::ceil_div(kPieceElements,
                        model.graph.is_traced ? live_values(model) : std::ranges::max(model.widths));
}

/// As many of `rows` as take a slow device a fraction of a second. No timing decides, since the pieces may
/// affect rounding.
std::int64_t rows_between_polls(std::int64_t rows, const ModelStorage& model, Device device) {
  constexpr std::int64_t kFewestRows = 256;
  constexpr std::int64_t kProductsPerActivation = 32;
  // The allocator reuses the memory of a piece this small, where a larger one gets new pages every time.
  constexpr std::int64_t kHostValues = std::int64_t{6} << 20U;
  if (rows <= kFewestRows) return rows;
  std::int64_t products =
      model.count + kProductsPerActivation * std::reduce(model.widths.begin(), model.widths.end());
  // A row reads only a few entries of a grid's table.
  for (const ModelStorage::Slot& slot : model.slots) products -= slot.is_sparse ? slot.count : 0;
  const std::int64_t most =
      device.is_cuda() ? (std::int64_t{1} << 40U) / products
                       : std::min((std::int64_t{1} << 32U) / products, kHostValues / live_values(model));
  return std::min(rows,
                  static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max(most, kFewestRows))));
}

/// The rows' weighted losses and their weights, and the gradient if one is passed.
struct RowLosses {
  RowLosses(const AnyLoss& loss, const Tensor& outputs, const Dataset& rows, const Tensor& gradient)
      : losses(Tensor::empty({rows.rows()}, DType::F32, outputs.device())) {
    if (rows.weights.defined() || weighs_rows(loss))
      weights = Tensor::empty({rows.rows()}, DType::F32, outputs.device());
    const Tensor& targets = std::holds_alternative<math::Objective>(loss) ? outputs : rows.targets;
    ops::loss(loss, outputs,
              targets.to(outputs.device()).to(takes_labels(loss) ? DType::I32 : DType::F32).contiguous(),
              losses, gradient,
              rows.weights.defined() ? rows.weights.to(outputs.device()).contiguous() : Tensor(), weights);
  }

  [[nodiscard]] double correction() const {
    return weights.defined() ? math::weight_correction(1, mean(weights).item()) : 1.0;
  }

  Tensor losses;
  Tensor weights;
};

double accuracy(const AnyLoss& loss, const Tensor& outputs, const Dataset& rows) {
  const bool labels = takes_labels(loss);
  if (!labels && !std::holds_alternative<math::BinaryCrossEntropy>(loss)) return kUnknown;
  const std::vector<float> guessed = (labels ? argmax(outputs, 1) : outputs).to_vector();
  const std::vector<float> truth = rows.targets.to_vector();
  const std::vector<float> weights = rows.weights.defined() ? rows.weights.to_vector() : std::vector<float>();
  const auto per_row = static_cast<std::size_t>(rows.targets.size(1));
  double right = 0.0;
  double total = 0.0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const double weight = weights.empty() ? 1.0 : weights[i / per_row];
    total += weight;
    if (labels ? guessed[i] == truth[i] : (guessed[i] > 0.0F) == (truth[i] > 0.5F)) right += weight;
  }
  return right / total;
}

}  // namespace

graph::Frame frame_on(const graph::Graph& graph, const ModelStorage& model, const Tensor& weights,
                      const Tensor& rounded) {
  graph::Frame frame(graph);
  frame.bind_parameters(graph, model.views(rounded.defined() ? rounded : weights), model.views(weights));
  return frame;
}

Dataset inputs_in(const graph::Graph& graph, const graph::Frame& frame) {
  Dataset batch{frame.tensors[graph.input]};
  for (const graph::Value value : graph.more_inputs)
    (batch.targets.defined() ? batch.extras.emplace_back() : batch.targets) = frame.tensors[value];
  return batch;
}

ForwardPass::ForwardPass(const ModelStorage& model, const Tensor& weights, const Tensor& rounded,
                         Precision precision, Noise noise, std::int64_t batch)
    : compute_type_(rounded.defined() ? rounded.dtype() : DType::F32),
      most_rows_(batch > 0 ? batch : rows_in_piece(model)),
      seed_(noise.seed),
      graph_(model.graph) {
  graph_.output = graph::widened_output(graph_, compute_type_);
  graph::widen_products(graph_);
  graph::fuse_relus(graph_);
  if (graph_.is_traced) graph::fuse_elementwise(graph_, {graph_.output}, compute_type_);
  frame_ = frame_on(graph_, model, weights, rounded);
  frame_.precision = precision;
  frame_.noise = noise;
}

void ForwardPass::run(const Dataset& rows, const Tensor& outputs, bool compiles) {
  const auto release = [](ForwardPass* pass) {
    pass->frame_.memory = {};
    for (const graph::Value value : pass->graph_.inputs()) pass->frame_.tensors[value] = {};
    for (const graph::Node& node : pass->graph_.nodes) {
      for (const graph::Value value : node.outputs) pass->frame_.tensors[value] = {};
    }
  };
  const std::unique_ptr<ForwardPass, decltype(release)> on_leaving(this, release);
  const std::int64_t piece = std::min(rows.rows(), most_rows_);
  frame_.generates_kernels = compiles;
  graph::allocate(graph_, frame_,
                  {.rows = piece,
                   .compute_type = compute_type_,
                   .device = outputs.device(),
                   .fed = graph_.inputs(),
                   .results = {graph_.output}});
  graph::compile_kernels(graph_, frame_);
  for (std::int64_t begin = 0; begin < rows.rows(); begin += piece) {
    const std::int64_t count = std::min(piece, rows.rows() - begin);
    if (count < piece) frame_ = frame_.first_rows(graph_, count);
    ops::gather(rows_of(rows, begin, begin + count), ops::lone_batch(count), nullptr,
                inputs_in(graph_, frame_));
    frame_.noise.seed =
        begin == 0 ? seed_ : math::derive_seed(seed_, begin);  // Noise follows the row in its piece.
    graph::run(graph_.nodes, frame_);
    ops::copy(frame_.tensors[graph_.output], outputs.slice(0, begin, begin + count));
  }
}

Tensor Sequential::operator()(const Tensor& inputs, float input_scale) const {
  Dataset rows = checked_inputs("Sequential", inputs, input_scale, *this);
  check_categories("Sequential", rows, *this);
  const Tensor& weights = storage_->current();
  rows.inputs = rows.inputs.to(weights.device());
  Tensor outputs = Tensor::empty({rows.rows(), output_width()}, DType::F32, weights.device());
  if (rows.rows() > 0)
    ForwardPass(*storage_, weights, {}, Precision::FP32, {}).run(rows, outputs, /*compiles=*/false);
  return outputs;
}

Tensor outputs_for(const TrainingState& state, AnyExecutor& executor, const Dataset& rows) {
  Tensor outputs =
      Tensor::empty({rows.rows(), state.model().widths.back()}, DType::F32, state.settings().device);
  if (rows.rows() == 0) return outputs;
  executor.load_weights();
  Dataset read = state.model().is_objective ? rows : Dataset{rows.inputs, {}, rows.input_scale};
  read.expansion = rows.expansion.to(outputs.device());
  const bool is_here = rows.inputs.device() == outputs.device();
  // An objective may tie the rows of a batch together.
  const std::int64_t unit = state.model().is_objective ? std::min(state.settings().batch, rows.rows()) : 1;
  const std::int64_t piece = math::round_up(
      rows_between_polls(is_here ? rows.rows() : math::ceil_div(kUploadedElements, rows.inputs.size(1)),
                         state.model(), outputs.device()),
      unit);
  if (is_here && piece >= rows.rows() && !state.model().is_objective) {
    executor.predict(read, outputs);  // A small model takes less time than cutting the tensors would.
    return outputs;
  }
  for (std::int64_t begin = 0; begin < rows.rows(); begin += piece) {
    if (begin > 0 && PollScope::is_heard()) {
      Stream::current(outputs.device()).synchronize();
      PollScope::poll();
    }
    const std::int64_t end = std::min(begin + piece, rows.rows());
    executor.predict(rows_of(read, begin, end).to(outputs.device()), outputs.slice(0, begin, end));
  }
  return outputs;
}

Metrics evaluate(const TrainingState& state, AnyExecutor& executor, const Dataset& rows) {
  if (rows.rows() == 0) return {0, kUnknown, kUnknown};
  const AnyLoss& loss = state.settings().loss;
  const Tensor outputs = outputs_for(state, executor, rows);
  const RowLosses each(loss, outputs, rows, {});
  return {rows.rows(), mean(each.losses).item() * each.correction(), accuracy(loss, outputs, rows)};
}

KeptPass::KeptPass(const TrainingState& state, const Dataset& rows, bool training)
    : state_(state),
      rows_(rows),
      graph_(state.model().graph),
      frame_(frame_on(graph_, state.model(), state.weights())) {
  const Device device = state.settings().device;
  frame_.training = training;
  frame_.noise = state.noise();
  frame_.tensors[graph_.input] = rows.inputs.to(device).to(DType::F32) * rows.input_scale;
  frame_.tensors[graph_.output] =
      Tensor::empty({rows.rows(), graph_.width(graph_.output)}, DType::F32, device);
  graph::allocate(graph_, frame_,
                  {.rows = rows.rows(), .compute_type = DType::F32, .device = device, .reuses = false});
  graph::run(graph_.nodes, frame_);
}

Tensor KeptPass::loss_gradient() const {
  const Tensor gradient = Tensor::empty(outputs().shape(), DType::F32, outputs().device());
  return gradient * RowLosses(state_.settings().loss, outputs(), rows_, gradient).correction();
}

Tensor KeptPass::input_gradient(const Tensor& output_gradient) {
  const std::size_t forward_nodes = graph_.nodes.size();
  const graph::Value seed = graph_.declare(graph_.types[graph_.output]);
  const graph::Value result = graph::differentiate(graph_, graph_.output, seed, {graph_.input})[0];
  graph::Frame frame = frame_;
  frame.tensors.resize(graph_.types.size());
  frame.exact.resize(graph_.types.size());
  frame.tensors[seed] = output_gradient;
  graph::allocate(
      graph_, frame,
      {.rows = rows_.rows(), .compute_type = DType::F32, .device = outputs().device(), .results = {result}});
  graph::run(std::span(graph_.nodes).subspan(forward_nodes), frame);
  return frame.tensors[result] * rows_.input_scale;
}

}  // namespace hl
