#include "tabular/model/runner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "hotloop/poll.hpp"
#include "hotloop/tensor_math.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/read/data.hpp"

namespace hl::io {
namespace {

Shape shape_of_spread(const Encoder& encoder, std::int64_t rows) {
  const bool has_several = encoder.target().task == Task::Regress && encoder.outputs() > 1;
  return has_several ? Shape{rows, encoder.outputs()} : Shape{rows};
}

void add_shift(std::vector<float>& logits, const std::vector<double>& shift) {
  for (std::size_t cell = 0; !shift.empty() && cell < logits.size(); ++cell)
    logits[cell] += static_cast<float>(shift[cell % shift.size()]);
}

/// `answers` has each member's [rows, width]: probabilities, or the standardized targets.
Outputs join(const std::vector<std::vector<float>>& answers, const TableModel& model, std::int64_t rows) {
  const Encoder& encoder = model.encoder();
  const bool classifies = encoder.target().task == Task::Classify;
  const std::int64_t width = encoder.outputs();
  const auto mean_at = [&](std::int64_t cell) {
    double sum = 0.0;
    for (std::size_t i = 0; i < answers.size(); ++i) sum += model.weights()[i] * answers[i][cell];
    return sum;
  };
  const auto deviation_at = [&](std::int64_t cell) {
    const double mean = mean_at(cell);
    double squares = 0.0;
    for (std::size_t i = 0; i < answers.size(); ++i)
      squares += model.weights()[i] * (answers[i][cell] - mean) * (answers[i][cell] - mean);
    return std::sqrt(squares);
  };
  std::vector<float> values(rows * width);
  for (std::int64_t cell = 0; cell < rows * width; ++cell) {
    constexpr double kLeast = std::numeric_limits<float>::min();
    values[cell] = static_cast<float>(classifies ? std::log(std::max(mean_at(cell), kLeast)) : mean_at(cell));
  }
  add_shift(values, model.calibration().shift);
  std::vector<float> spread;
  const std::vector<TargetColumn> targets = encoder.targets();
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto first = values.begin() + row * width;
    std::int64_t cell = (classifies ? std::max_element(first, first + width) : first) - values.begin();
    for (const TargetColumn& target : targets)
      spread.push_back(static_cast<float>(deviation_at(cell++) * (classifies ? 1.0 : target.deviation)));
  }
  return {Tensor::from(values, {rows, width}, Device::cpu()),
          Tensor::from(spread, shape_of_spread(encoder, rows), Device::cpu())};
}

}  // namespace

Runner::Runner(const TableModel& model, const PredictOptions& options)
    : model_(model), on_progress_(options.on_progress) {
  const TrainerOptions where{
      .device = options.device, .executor = options.executor, .precision = options.precision};
  // Each gets a copy, because a Trainer moves its model to its device.
  for (std::int64_t member = 0; member < model.members(); ++member) {
    members_.emplace_back(model.network(member).clone(), MSE(), SGD(), where);
    input_scales_.push_back(model.network(member).input_scale());
  }
}

Outputs Runner::run(const Tensor& inputs) {
  const std::int64_t rows = inputs.size(0);
  const PollScope scope([this] {
    if (on_progress_) on_progress_();
  });
  const auto predict = [this](std::size_t member, const Tensor& features) {
    PollScope::poll();
    return members_[member].predict(features, input_scales_[member]);
  };
  const Encoder& encoder = model_.encoder();
  if (members_.size() == 1) {
    std::vector<float> values = predict(0, inputs).to_vector();
    add_shift(values, model_.calibration().shift);
    return {Tensor::from(values, {rows, encoder.outputs()}, Device::cpu()),
            Tensor::zeros(shape_of_spread(encoder, rows), DType::F32, Device::cpu())};
  }
  const Tensor placed = inputs.to(members_[0].device());
  std::vector<std::vector<float>> answers;
  answers.reserve(members_.size());
  for (std::size_t member = 0; member < members_.size(); ++member) {
    const Tensor outputs = predict(member, placed);
    answers.push_back((encoder.target().task == Task::Classify ? softmax(outputs) : outputs).to_vector());
  }
  return join(answers, model_, rows);
}

Answers Runner::answer(const Dataset& data) {
  const Tensor outputs = run(data.inputs).values;
  Answers answers = Answers::from(model_.encoder(), outputs, data.targets, data.weights);
  set_given(answers, model_, outputs);
  return answers;
}

Outputs Runner::run(const Table& table) {
  const Encoder& encoder = model_.encoder();
  Outputs all{Tensor::empty({table.rows(), encoder.outputs()}, DType::F32, Device::cpu()),
              Tensor::empty(shape_of_spread(encoder, table.rows()), DType::F32, Device::cpu())};
  const std::vector<std::int64_t> rows = all_rows(table);
  std::int64_t first = 0;
  for (const Encoder::Rows block : blocks_of(rows, encoder, std::ssize(members_))) {
    const Outputs own = run(encoder.encode_inputs(table, block));
    const std::int64_t end = first + std::ssize(block);
    all.values.slice(0, first, end).copy_from(own.values);
    all.spread.slice(0, first, end).copy_from(own.spread);
    first = end;
  }
  return all;
}

void to_probabilities(std::span<double> outputs, const Calibration& calibration) {
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = calibration.scale * outputs[i] + (calibration.bias.empty() ? 0.0 : calibration.bias[i]);
  softmax_in_place(outputs);
}

std::vector<double> values_of(const TableModel& model, const Tensor& outputs) {
  if (model.encoder().target().task == Task::Regress) return model.encoder().values(outputs);
  const std::vector<float> logits = outputs.to_vector();
  std::vector<double> values(logits.begin(), logits.end());
  const std::int64_t width = outputs.size(1);
  for (std::int64_t row = 0; row < outputs.size(0); ++row)
    to_probabilities(std::span(values).subspan(row * width, width), model.calibration());
  return values;
}

void set_given(Answers& answers, const TableModel& model, const Tensor& outputs) {
  answers.given = values_of(model, outputs);
  if (answers.task == Task::Classify && answers.rows() > 0)
    answers.predicted = argmax(outputs, 1).to_vector<std::int32_t>();
}

Score named_score(const Answers& answers, const Encoder& encoder) {
  Score score = score_of(answers);
  const std::vector<TargetColumn> targets = encoder.targets();
  for (std::size_t i = 0; i < score.targets.size(); ++i) score.targets[i].name = targets[i].name;
  return score;
}

std::vector<Encoder::Rows> blocks_of(Encoder::Rows rows, const Encoder& encoder, std::int64_t members) {
  constexpr std::size_t kBlockValues = std::size_t{1} << 22U;
  const std::size_t size = 1 + kBlockValues / (encoder.features().size() + members * encoder.outputs());
  std::vector<Encoder::Rows> blocks;
  for (std::size_t first = 0; first == 0 || first < rows.size(); first += size)
    blocks.push_back(rows.subspan(first, std::min(size, rows.size() - first)));
  return blocks;
}

}  // namespace hl::io
