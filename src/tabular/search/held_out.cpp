#include "tabular/search/held_out.hpp"

#include <algorithm>
#include <cmath>

#include "hotloop/layers.hpp"
#include "math/shuffle.hpp"
#include "tabular/model/runner.hpp"

namespace hl::io {

HeldOut::HeldOut(const Table& table, const Folds& folds, Encoder encoder) : encoder_(std::move(encoder)) {
  // Enough to weigh a few dozen trials, and little enough to keep for each of them.
  const std::int64_t most = std::clamp<std::int64_t>((1 << 18) / encoder_.outputs(), 500, 1 << 16);
  const Table source = folds.validation_table.value_or(table);
  std::vector<std::int64_t> rows;
  for (const TableSplit& fold : folds.each) {
    folds_.push_back(EncoderData::encode_targets(encoder_, source, fold.validation));
    const std::int64_t count = std::ssize(fold.validation);
    const math::Shuffle shuffle(count);
    std::vector<std::int64_t>& places = sampled_.emplace_back();
    for (std::int64_t i = 0; i < std::min(count, 1 + most / folds.count()); ++i)
      places.push_back(shuffle.at(i, 0));
    std::ranges::sort(places);
    for (const std::int64_t place : places) rows.push_back(fold.validation[place]);
    starts_.push_back(std::ssize(rows));
  }
  sample_ = EncoderData::encode_targets(encoder_, source, rows);
}

Answers HeldOut::answers(std::int64_t fold, const Tensor& outputs) const {
  return Answers::from(encoder_, outputs, folds_[fold].targets, folds_[fold].weights);
}

KeptOutputs HeldOut::sample(const std::vector<Tensor>& outputs) const {
  // Past these, a probability is 0 and a standardized amount is absurd. One such would coarsen the step for
  // all.
  constexpr float kFarthest = 100.0F;
  const std::int64_t width = encoder_.outputs();
  std::vector<float> values;
  for (std::size_t fold = 0; fold < outputs.size(); ++fold) {
    for (const std::int64_t place : sampled_[fold]) {
      const std::span row(outputs[fold].data<float>() + place * width, width);
      const float top = encoder_.target().task == Task::Classify ? std::ranges::max(row) : 0.0F;
      for (const float value : row)
        values.push_back(std::fmin(std::fmax(value - top, -kFarthest), kFarthest));
    }
  }
  const auto [least, most] = std::ranges::minmax(values);
  KeptOutputs kept{std::max({-least, most, 1e-6F}) / 32767.0, {}};
  kept.values.reserve(values.size());
  for (const float value : values)
    kept.values.push_back(static_cast<std::int16_t>(std::lround(value / kept.step)));
  return kept;
}

Answers HeldOut::answers(const KeptOutputs& outputs) const {
  const Tensor values = Tensor::empty({starts_.back(), encoder_.outputs()}, DType::F32, Device::cpu());
  std::ranges::transform(outputs.values, values.data<float>(),
                         [&](std::int16_t value) { return static_cast<float>(value * outputs.step); });
  return Answers::from(encoder_, values, sample_.targets, sample_.weights);
}

Answers calibrated_answers(Answers answers, const Answers& taught_by, const Encoder& encoder,
                           const TableSettings& settings) {
  if (answers.task != Task::Classify) return answers;
  const TableModel any(encoder, Sequential{Linear(std::ssize(encoder.features()), encoder.outputs())});
  const Calibration calibration = calibrated(any, taught_by, settings).calibration();
  for (std::int64_t row = 0; row < answers.rows(); ++row) {
    const std::span own = std::span(answers.given).subspan(row * answers.width, answers.width);
    for (std::size_t i = 0; i < own.size(); ++i)
      own[i] = std::log(std::max(own[i], 1e-300)) + (calibration.shift.empty() ? 0.0 : calibration.shift[i]);
    answers.predicted.push_back(static_cast<std::int32_t>(std::ranges::max_element(own) - own.begin()));
    to_probabilities(own, calibration);
  }
  return answers;
}

}  // namespace hl::io
