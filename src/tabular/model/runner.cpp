#include "tabular/model/runner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "hotloop/poll.hpp"
#include "hotloop/tensor_math.hpp"
#include "tabular/read/data.hpp"

namespace hl::io {
namespace {

/// `answers` has each member's [rows, width]: probabilities, or the standardized target.
Outputs join(const std::vector<std::vector<float>>& answers, const Encoder& encoder, std::int64_t rows) {
  const bool classifies = encoder.target().task == Task::Classify;
  const std::int64_t width = encoder.outputs();
  const auto members = static_cast<double>(answers.size());
  const auto mean_at = [&](std::int64_t cell) {
    double sum = 0.0;
    for (const std::vector<float>& own : answers) sum += own[cell];
    return sum / members;
  };
  std::vector<float> values(rows * width);
  for (std::int64_t cell = 0; cell < rows * width; ++cell) {
    constexpr double kLeast = std::numeric_limits<float>::min();
    values[cell] = static_cast<float>(classifies ? std::log(std::max(mean_at(cell), kLeast)) : mean_at(cell));
  }
  std::vector<float> spread(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto first = values.begin() + row * width;
    const std::int64_t predicted = std::max_element(first, first + width) - values.begin();
    const double mean = mean_at(predicted);
    double squares = 0.0;
    for (const std::vector<float>& own : answers)
      squares += (own[predicted] - mean) * (own[predicted] - mean);
    spread[row] =
        static_cast<float>(std::sqrt(squares / members) * (classifies ? 1.0 : encoder.target().deviation));
  }
  return {Tensor::from(values, {rows, width}, Device::cpu()), Tensor::from(spread, {rows}, Device::cpu())};
}

}  // namespace

Runner::Runner(const TableModel& model, const PredictOptions& options)
    : encoder_(model.encoder()), on_progress_(options.on_progress) {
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
  if (members_.size() == 1)
    return {predict(0, inputs).to(Device::cpu()), Tensor::zeros({rows}, DType::F32, Device::cpu())};
  const Tensor placed = inputs.to(members_[0].device());
  std::vector<std::vector<float>> answers;
  answers.reserve(members_.size());
  for (std::size_t member = 0; member < members_.size(); ++member) {
    const Tensor outputs = predict(member, placed);
    answers.push_back((encoder_.target().task == Task::Classify ? softmax(outputs) : outputs).to_vector());
  }
  return join(answers, encoder_, rows);
}

Outputs Runner::run(const Table& table) {
  Outputs all{Tensor::empty({table.rows(), encoder_.outputs()}, DType::F32, Device::cpu()),
              Tensor::empty({table.rows()}, DType::F32, Device::cpu())};
  const std::vector<std::int64_t> rows = all_rows(table);
  std::int64_t first = 0;
  for (const Encoder::Rows block : blocks_of(rows, encoder_, std::ssize(members_))) {
    const Outputs own = run(encoder_.encode_inputs(table, block));
    const std::int64_t end = first + std::ssize(block);
    all.values.slice(0, first, end).copy_from(own.values);
    all.spread.slice(0, first, end).copy_from(own.spread);
    first = end;
  }
  return all;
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
