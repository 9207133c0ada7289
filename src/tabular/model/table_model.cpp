#include "hotloop/table_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/model/limits.hpp"
#include "hotloop/error.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/model/runner.hpp"
#include "tabular/read/data.hpp"
#include "tensor/text.hpp"

namespace hl {

TableModel::TableModel(Encoder encoder, Sequential network)
    : TableModel(std::move(encoder), std::vector{std::move(network)}) {}

TableModel::TableModel(Encoder encoder, std::vector<Sequential> members, std::vector<double> weights)
    : encoder_(std::move(encoder)), networks_(std::move(members)), weights_(std::move(weights)) {
  if (networks_.empty() || std::ssize(networks_) > io::kMaxMembers)
    throw ValueError(
        text("TableModel: there must be 1 to ", io::kMaxMembers, " members, not ", networks_.size()));
  if (weights_.empty()) weights_.assign(networks_.size(), 1.0);
  const double total = std::reduce(weights_.begin(), weights_.end());
  if (weights_.size() != networks_.size() || !std::isfinite(total) || !(std::ranges::min(weights_) > 0))
    throw ValueError(
        text("TableModel: each of the ", networks_.size(), " members needs one positive weight"));
  // Shares that are loaded again keep their bits.
  for (double& weight : weights_) weight /= std::abs(total - 1) < 1e-12 ? 1.0 : total;
  const std::int64_t features = std::ssize(encoder_.features());
  for (const Sequential& own : networks_) {
    if (own.input_width() == features && own.output_width() == encoder_.outputs()) continue;
    throw ShapeError(text("TableModel: the encoder has ", features, " features and ", encoder_.outputs(),
                          " outputs, but the network has ", own.input_width(), " and ", own.output_width()));
  }
}

const Sequential& TableModel::network(std::int64_t member) const {
  if (member < 0 || member >= members())
    throw ShapeError(text("TableModel: there is no member ", member, " among ", members()));
  return networks_[member];
}

TableModel TableModel::with(Calibration calibration) const {
  const bool classifies = encoder_.target().task == Task::Classify;
  const auto fits = [&](const auto& list, bool is_wanted) {
    return list.empty() || (is_wanted && std::ssize(list) == encoder_.outputs());
  };
  const auto are_sizes = [](const std::vector<double>& own) {
    return std::ranges::all_of(own, [](double size) { return size >= 0 && std::isfinite(size); }) &&
           std::ranges::is_sorted(own);
  };
  if (!fits(calibration.shift, classifies) || !fits(calibration.bias, classifies) ||
      !fits(calibration.residuals, !classifies) || !std::ranges::all_of(calibration.residuals, are_sizes) ||
      !std::ranges::all_of(calibration.shift, io::is_tame) ||
      !std::ranges::all_of(calibration.bias, io::is_tame) ||
      !(calibration.scale > 0 && io::is_tame(calibration.scale)) || calibration.rows < 0)
    throw ValueError("TableModel: the calibration does not fit the model");
  TableModel model = *this;
  model.calibration_ = std::move(calibration);
  return model;
}

Tensor TableModel::probabilities(const Table& table, const PredictOptions& options) const {
  if (encoder_.target().task != Task::Classify)
    throw ValueError("probabilities need a model that classifies");
  const std::vector<double> values = io::values_of(*this, outputs(table, options));
  return Tensor::from(std::vector<float>(values.begin(), values.end()), {table.rows(), encoder_.outputs()},
                      Device::cpu());
}

std::vector<double> TableModel::margins(double level) const {
  if (encoder_.target().task != Task::Regress)
    throw ValueError("--interval needs a model that predicts amounts; for classes, pass --probabilities");
  if (!(level > 0 && level < 1))
    throw ValueError(text("--interval must be above 0 and below 1, such as 0.9, but is ", level));
  if (calibration_.residuals.empty()) {
    throw ValueError(
        "--interval needs the errors on held-out rows, and this model has none: it was trained without "
        "validation rows or by an earlier version, or is a checkpoint");
  }
  std::vector<double> result;
  for (const std::vector<double>& sizes : calibration_.residuals) {
    const auto count = static_cast<double>(sizes.size());
    const double rank = std::max(std::ceil((count + 1) * level - 1e-9), 1.0);
    if (rank > count) {
      throw ValueError(text("--interval is ", level, ", but the model keeps the errors of ", sizes.size(),
                            " held-out rows, which allow at most ",
                            std::floor(1000 * count / (count + 1)) / 1000));
    }
    result.push_back(sizes[static_cast<std::size_t>(rank) - 1]);
  }
  return result;
}

Answers TableModel::answers(const Table& table, Encoder::Rows rows, const PredictOptions& options) const {
  const TargetRows sorted = encoder_.target_rows(table, rows);
  io::Runner runner(*this, options);
  Answers all;
  for (const Encoder::Rows block : io::blocks_of(sorted.usable, encoder_, members()))
    all.append(runner.answer(encoder_.encode(table, block)));
  if (sorted.unseen.empty()) return all;
  for (const Encoder::Rows block : io::blocks_of(sorted.unseen, encoder_, members())) {
    all.append(runner.answer({.inputs = encoder_.encode_inputs(table, block),
                              .targets = Tensor::from(std::vector<std::int32_t>(block.size(), -1),
                                                      {std::ssize(block)}, Device::cpu()),
                              .weights = encoder_.encode_weights(table, block)}));
  }
  return all;
}

Tensor TableModel::outputs(const Table& table, const PredictOptions& options) const {
  return io::Runner(*this, options).run(table).values;
}

Tensor TableModel::spread(const Table& table, const PredictOptions& options) const {
  return io::Runner(*this, options).run(table).spread;
}

std::vector<std::string> TableModel::predict(const Table& table, const PredictOptions& options) const {
  return encoder_.decode(outputs(table, options));
}

Score TableModel::evaluate(const Table& table, const PredictOptions& options) const {
  return evaluate(table, io::all_rows(table), options);
}

Score TableModel::evaluate(const Table& table, Encoder::Rows rows, const PredictOptions& options) const {
  return io::named_score(answers(table, rows, options), encoder_);
}

}  // namespace hl
