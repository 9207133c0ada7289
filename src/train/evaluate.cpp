#include "train/evaluate.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "hotloop/poll.hpp"
#include "hotloop/tensor_math.hpp"
#include "kernels/ops.hpp"
#include "layers/calls.hpp"
#include "layers/chain.hpp"

namespace hl {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
/// Inputs on another device come over in pieces of this size, so they need not fit at once.
constexpr std::int64_t kUploadedElements = std::int64_t{1} << 25U;

/// The most values of one row that are alive at a time.
std::int64_t live_values(const ModelStorage& model) {
  std::int64_t most = 1;
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    std::int64_t own = model.widths[i] + 2 * model.widths[i + 1];
    for (const ScratchSpec& spec : model.layers[i]->scratch(model.widths[i]))
      own += spec.per_row ? spec.width : 0;
    most = std::max(most, own);
  }
  return most;
}

/// As many of `rows` as take a slow device a fraction of a second. No timing decides, since the pieces may
/// affect rounding.
std::int64_t rows_between_polls(std::int64_t rows, const ModelStorage& model, Device device) {
  constexpr std::int64_t kFewestRows = 256;
  constexpr std::int64_t kProductsPerActivation = 32;
  // The allocator reuses the memory of a piece this small, where a larger one gets new pages every time.
  constexpr std::int64_t kHostValues = std::int64_t{6} << 20U;
  if (rows <= kFewestRows) return rows;
  const std::int64_t products =
      model.count + kProductsPerActivation * std::reduce(model.widths.begin(), model.widths.end());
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
    ops::loss(loss, outputs,
              rows.targets.to(outputs.device()).to(takes_labels(loss) ? DType::I32 : DType::F32).contiguous(),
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

Tensor outputs_for(const TrainingState& state, AnyExecutor& executor, const Dataset& rows) {
  Tensor outputs =
      Tensor::empty({rows.rows(), state.model().widths.back()}, DType::F32, state.settings().device);
  if (rows.rows() == 0) return outputs;
  executor.load_weights();
  const bool is_here = rows.inputs.device() == outputs.device();
  const std::int64_t piece =
      rows_between_polls(is_here ? rows.rows() : math::ceil_div(kUploadedElements, rows.inputs.size(1)),
                         state.model(), outputs.device());
  for (std::int64_t begin = 0; begin < rows.rows(); begin += piece) {
    if (begin > 0 && PollScope::is_heard()) {
      Stream::current(outputs.device()).synchronize();
      PollScope::poll();
    }
    const std::int64_t end = std::min(begin + piece, rows.rows());
    executor.predict({rows.inputs.slice(0, begin, end).to(outputs.device()), {}, rows.input_scale},
                     outputs.slice(0, begin, end));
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
      context_{.training = training, .noise = state.noise()},
      inputs_(rows.inputs.to(state.settings().device).to(DType::F32) * rows.input_scale) {
  const ModelStorage& model = state.model();
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    for (Tensor& parameter : model.views(i, state.weights()))
      context_.parameters.push_back(std::move(parameter));
  }
  context_.exact_parameters = context_.parameters;
  context_.scratch =
      make_scratch(chain::scratch(model.layers, model.widths[0]), rows.rows(), DType::F32, inputs_.device());
  outputs_ = chain::forward(model.layers, context_, inputs_);
}

Tensor KeptPass::loss_gradient() const {
  const Tensor gradient = Tensor::empty(outputs_.shape(), DType::F32, outputs_.device());
  return gradient * RowLosses(state_.settings().loss, outputs_, rows_, gradient).correction();
}

Tensor KeptPass::input_gradient(const Tensor& output_gradient) const {
  const Tensor gradient = Tensor::empty(inputs_.shape(), DType::F32, inputs_.device());
  chain::backward(state_.model().layers, context_, inputs_, output_gradient, gradient);
  return gradient * rows_.input_scale;
}

}  // namespace hl
