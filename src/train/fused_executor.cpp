#include "train/fused_executor.hpp"

#include <algorithm>
#include <future>

#include "hotloop/error.hpp"
#include "kernels/dataset_parts.hpp"
#include "kernels/ops.hpp"

namespace hl {
namespace {

constexpr std::int64_t kLongestFusedRun = 256;
/// `predict` has one layout for up to kFewRows and another for more, so that it compiles at most twice.
constexpr std::int64_t kFewRows = 2048;
/// `predict` passes so many through the input stage at a time, which is few enough for L2.
constexpr std::int64_t kMostStagedFeatures = std::int64_t{1} << 23U;

}  // namespace

fused::Matrix matrix_of(const Tensor& tensor) {
  return tensor.defined() ? fused::Matrix{tensor.raw_data(), tensor.strides()[0], tensor.strides()[1]}
                          : fused::Matrix{};
}

fused::DataFormat format_of(const Dataset& data) {
  const Tensor& inputs = data.inputs;
  const bool aligned =
      inputs.size(1) % 4 == 0 && inputs.strides()[0] % 4 == 0 && inputs.strides()[1] == 1 &&
      reinterpret_cast<std::intptr_t>(inputs.raw_data()) % (4 * size_of(inputs.dtype())) == 0;
  const bool expands = data.expansion.defined();
  return {inputs.dtype(), aligned && !expands, data.targets.dtype(), data.weights.defined(), expands};
}

fused::Arguments arguments_on(const Dataset& data, const fused::Model& model) {
  fused::Arguments arguments{};
  arguments.inputs = matrix_of(data.inputs);
  arguments.targets = matrix_of(data.targets);
  arguments.row_weights = matrix_of(data.weights);
  std::ranges::copy(model.settings, arguments.settings);
  arguments.input_scale = data.input_scale;
  arguments.expansion = expansion_of(data);
  return arguments;
}

std::int64_t typical_rows(std::int64_t rows) { return rows <= kFewRows ? kFewRows / 8 : kFewRows * 8; }

FusedExecutor::FusedExecutor(const TrainingState& state, const FusedVerdict& verdict)
    : state_(state),
      device_(state.settings().device),
      model_(verdict.model),
      cublas_predicts_(verdict.cublas_predicts),
      hardware_(fused::Hardware::of(device_)),
      training_(variant_for(/*trains=*/true, state.settings().batch)),
      packed_(lasting_zeros({model_.network.packed_tiles(), fused::kTileBytes}, DType::U8, device_)),
      lengths_(lasting_zeros({model_.network.lengths()}, DType::F32, device_)),
      sums_(lasting_zeros({model_.network.stage.sums}, DType::I32, device_)) {
  if (state.settings().needs_whole_gradient()) gradients_ = state.gradients();
  if (state.settings().tensor_rule) updater_.emplace(state);
  reserve(state.settings().rows_reserved());
}

FusedExecutor::Variant FusedExecutor::variant_for(bool trains, std::int64_t batch) const {
  const std::optional<fused::Layout> layout = fused::choose_layout(model_, trains, batch, hardware_);
  if (!layout) throw ValueError("the fused executor cannot serve: the model does not fit in shared memory");
  return {*layout};
}

const fused::Program& FusedExecutor::program_for(Variant& variant, const Dataset& data,
                                                 bool keeps_gradients) const {
  const fused::DataFormat format = format_of(data);
  return variant.programs
      .try_emplace({format, keeps_gradients}, model_, variant.layout, format, hardware_, device_,
                   keeps_gradients)
      .first->second;
}

const fused::Program& FusedExecutor::step_program(const Dataset& data) {
  return program_for(training_, data, state_.settings().needs_whole_gradient());
}

void FusedExecutor::enqueue(const fused::Program& program, const Dataset& data,
                            const math::Batching& batching, std::int64_t steps) const {
  if (!updater_) return program.train(arguments_for(data, batching), static_cast<int>(steps));
  for (std::int64_t i = 0; i < steps; ++i) {
    program.backward(arguments_for(data, batching));
    updater_->apply_collected(batching, 1.0F);
  }
}

void FusedExecutor::reserve(std::int64_t rows) {
  const auto grow = [&](Tensor& buffer, std::int64_t bytes) {
    if (bytes <= buffer.numel()) return;
    Stream::current(device_).synchronize();  // Queued steps may still use the old buffer.
    recorded_on_ = {};
    buffer = lasting_zeros({bytes}, DType::U8, device_);
  };
  const fused::Layout& layout = training_.layout;
  grow(workspace_, layout.workspace_bytes(rows, hardware_));
  grow(losses_, layout.losses_bytes(rows, hardware_));
  grow(spill_, layout.spill_bytes(rows, hardware_));
  grow(stage_, model_.network.stage.bytes(rows));
}

fused::Arguments FusedExecutor::arguments_for(const Dataset& data, const math::Batching& batching) const {
  fused::Arguments arguments = arguments_on(data, model_);
  arguments.batching = batching;
  arguments.state = state_.step_state();
  arguments.weights = state_.weights().data<float>();
  arguments.slots = state_.slots().data<float>();
  arguments.parameter_count = state_.weights().numel();
  arguments.packed = packed_.raw_data();
  arguments.workspace = workspace_.raw_data();
  arguments.losses = static_cast<float*>(losses_.raw_data());
  arguments.spill = spill_.raw_data();
  arguments.stage = stage_.raw_data();
  arguments.sums = static_cast<math::u64*>(sums_.raw_data());
  arguments.gradients = static_cast<float*>(gradients_.raw_data());
  arguments.lengths = lengths_.data<float>();
  arguments.clip_norm = state_.settings().clip_norm;
  return arguments;
}

void FusedExecutor::prepare(const Dataset& data, const math::Batching& batching) {
  reserve(batching.most_rows());
  if (recorded_on_ == DataKey(data, batching)) return;
  recorded_on_ = {};
  // Whoever trains on many rows will soon predict on many, so that program is compiled meanwhile.
  std::future<void> ahead;
  if (data.rows() > kFewRows && !predicting_many_ && !cublas_predicts_) {
    ahead = std::async(std::launch::async, [&] {
      program_for(predicting(data.rows()), {.inputs = data.inputs, .expansion = data.expansion});
    });
  }
  const fused::Program& program = step_program(data);
  if (ahead.valid()) ahead.get();
  // The kernels find the size of each batch themselves, so one graph serves any stretch of any epoch.
  graphs_.emplace(device_, longest_run(state_.settings(), kLongestFusedRun),
                  [&](std::int64_t steps) { enqueue(program, data, batching, steps); });
  recorded_on_ = DataKey(data, batching);
}

void FusedExecutor::train(const Dataset& /*data*/, const math::Batching& /*batching*/, std::int64_t /*first*/,
                          std::int64_t steps) {
  if (graphs_) graphs_->launch(steps);
}

void FusedExecutor::step(const Dataset& batch) {
  reserve(batch.rows());
  enqueue(step_program(batch), batch, ops::lone_batch(batch.rows()), 1);
}

GraphExecutor& FusedExecutor::by_nodes() {
  if (!by_nodes_) by_nodes_ = std::make_unique<GraphExecutor>(state_);
  by_nodes_->load_weights();
  return *by_nodes_;
}

Tensor FusedExecutor::backward(const Dataset& batch, bool input_gradient) {
  if (input_gradient) return by_nodes().backward(batch, input_gradient);
  reserve(batch.rows());
  if (!gradients_.defined()) gradients_ = state_.gradients();
  program_for(training_, batch, /*keeps_gradients=*/true)
      .backward(arguments_for(batch, ops::lone_batch(batch.rows())));
  return {};
}

FusedExecutor::Variant& FusedExecutor::predicting(std::int64_t rows) {
  std::optional<Variant>& variant = rows <= kFewRows ? predicting_few_ : predicting_many_;
  if (!variant) variant = variant_for(/*trains=*/false, typical_rows(rows));
  return *variant;
}

void FusedExecutor::predict(const Dataset& data, const Tensor& outputs) {
  if (cublas_predicts_) return by_nodes().predict(data, outputs);
  Variant& variant = predicting(data.rows());
  const fused::StagePlan& plan = model_.network.stage;
  const std::int64_t piece =
      plan.features > 0 ? std::min(data.rows(), kMostStagedFeatures / plan.features) : data.rows();
  const Tensor spill = Tensor::empty({variant.layout.spill_bytes(piece, hardware_)}, DType::U8, device_);
  // The pass reads rows in pairs, so an odd one has a neighbour that nothing writes. Only initcheck minds.
  const auto make = piece % 2 == 1 ? Tensor::zeros : Tensor::empty;
  const Tensor stage =
      plan.bytes(piece) <= stage_.numel() ? stage_ : make({plan.bytes(piece)}, DType::U8, device_);
  const auto predict_from = [&](std::int64_t begin, const Dataset& own) {
    fused::Arguments arguments = arguments_for(own, ops::lone_batch(own.rows()));
    arguments.spill = spill.raw_data();
    arguments.stage = stage.raw_data();
    arguments.outputs = outputs.data<float>() + begin * outputs.size(1);
    program_for(variant, own).predict(arguments);
  };
  if (piece == data.rows()) return predict_from(0, data);
  for (std::int64_t begin = 0; begin < data.rows(); begin += piece)
    predict_from(begin, rows_of(data, begin, std::min(begin + piece, data.rows())));
}

}  // namespace hl
