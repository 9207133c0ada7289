// Learns from held-out answers how far to trust a model.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "hotloop/error.hpp"
#include "hotloop/table_training.hpp"
#include "math/random.hpp"
#include "tabular/model/class_counts.hpp"
#include "tabular/model/runner.hpp"

namespace hl {
namespace {

/// With that many, the usual levels such as 0.9 and 0.99 each fall on one.
constexpr std::int64_t kMostResiduals = 999;
/// Of all targets together, so that they fit in a file's header.
constexpr std::int64_t kResidualsInAll = 100'000;

/// Of many, those at even ranks, rounded up so that an interval covers no less.
std::vector<double> sorted_residuals(const Answers& answers, std::int64_t most) {
  std::vector<double> all;
  for (std::int64_t row = 0; row < answers.rows(); ++row) {
    const double size = std::abs(answers.given[row] - answers.right[row]);
    if (answers.weight(row) > 0)
      all.push_back(std::isfinite(size) ? size : std::numeric_limits<double>::max());
  }
  std::ranges::sort(all);
  if (std::ssize(all) <= most) return all;
  std::vector<double> kept;
  for (std::int64_t i = 1; i <= most; ++i)
    kept.push_back(all[((std::ssize(all) + 1) * i + most) / (most + 1) - 1]);
  return kept;
}

/// The rows that a classifier is calibrated on, with the logarithms of their probabilities and weights whose
/// mean is 1. A few numbers need no more than some thousands of rows.
Answers logits_to_fit(const Answers& answers) {
  constexpr std::int64_t kMostValues = 400'000;
  const std::int64_t stride = 1 + std::ssize(answers.given) / kMostValues;
  Answers logits{.width = answers.width};
  for (std::int64_t first = 0; first < answers.rows(); first += stride) {
    // Rows at even distances might all be of one class.
    const auto row = first + static_cast<std::int64_t>(math::derive_seed(0, first) %
                                                       std::min(stride, answers.rows() - first));
    const auto chances = std::span(answers.given).subspan(row * answers.width, answers.width);
    if (answers.right[row] < 0 || !(answers.weight(row) > 0) || std::isnan(chances[0])) continue;
    for (const double chance : chances) logits.given.push_back(std::log(std::max(chance, 1e-300)));
    logits.right.push_back(answers.right[row]);
    logits.weights.push_back(answers.weight(row));
  }
  const double total = std::reduce(logits.weights.begin(), logits.weights.end());
  for (double& weight : logits.weights) weight *= static_cast<double>(logits.rows()) / total;
  return logits;
}

/// Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017), by Newton's method. A prior holds the scale
/// near 1, since a few rows that are all answered rightly would drive it up without end. Each class's bias,
/// if there are any, moves until the class is expected as often as it occurs.
void fit_temperature(const Answers& logits, Calibration& fitted) {
  constexpr double kPriorWeight = 8.0;
  const std::vector<double> occurring = io::class_weights_in(logits);
  std::vector<double> chances(logits.width);
  for (int round = 0; round < 200; ++round) {
    double slope = kPriorWeight * (1 - 1 / fitted.scale);
    double curvature = kPriorWeight / (fitted.scale * fitted.scale);
    std::vector<double> expected(logits.width);
    for (std::int64_t row = 0; row < logits.rows(); ++row) {
      const auto own = std::span(logits.given).subspan(row * logits.width, logits.width);
      std::ranges::copy(own, chances.begin());
      io::to_probabilities(chances, fitted);
      const double mean = std::inner_product(own.begin(), own.end(), chances.begin(), 0.0);
      slope += logits.weight(row) * (mean - own[static_cast<std::size_t>(logits.right[row])]);
      for (std::size_t i = 0; i < own.size(); ++i) {
        curvature += logits.weight(row) * chances[i] * (own[i] - mean) * (own[i] - mean);
        expected[i] += logits.weight(row) * chances[i];
      }
    }
    // Half steps, because the scale and the biases may both be making up for the same error.
    const double step = std::clamp(slope / curvature / 2, -fitted.scale / 4, fitted.scale / 4);
    fitted.scale -= step;
    double moved = std::abs(step);
    for (std::size_t i = 0; i < fitted.bias.size(); ++i) {
      const double change = std::log((occurring[i] + 0.5) / (expected[i] + 0.5));
      // A class without rows would sink without end.
      if (occurring[i] == 0 && expected[i] < 0.5) continue;
      fitted.bias[i] += change / 2;
      moved = std::max(moved, std::abs(change));
    }
    if (moved < 1e-5) return;
  }
}

/// What to add to the logarithms of calibrated probabilities, so that the largest is best for the metric.
std::vector<double> preferences_for(Metric metric, Answers answers) {
  std::vector<double> rarity = io::class_weights_in(answers);
  rarity.pop_back();
  for (double& own : rarity) own = -std::log(std::max(own, 1.0));
  if (metric == Metric::BalancedAccuracy) return rarity;
  std::vector<double> preferences(answers.width);
  if (metric != Metric::F1) return preferences;
  const auto f1_with = [&](const std::vector<double>& added) {
    answers.predicted.clear();
    std::vector<double> own(added.size());
    for (std::int64_t row = 0; row < answers.rows(); ++row) {
      for (std::int64_t i = 0; i < answers.width; ++i)
        own[i] = std::log(answers.given[row * answers.width + i]) + added[i];
      answers.predicted.push_back(static_cast<std::int32_t>(std::ranges::max_element(own) - own.begin()));
    }
    return score_of(Metric::F1, answers);
  };
  if (answers.width == 2) {
    // The best threshold is half the F1 that it reaches (Lipton, Elkan and Naryanaswamy, 2014).
    for (int round = 0; round < 8; ++round) {
      const double threshold = std::max(1e-6, f1_with(preferences) / 2);
      preferences[1] = std::log((1 - threshold) / threshold);
    }
    return preferences;
  }
  double best = f1_with(preferences);
  for (const double power : {0.25, 0.5, 0.75, 1.0}) {
    std::vector<double> tried = rarity;
    for (double& own : tried) own *= power;
    if (const double f1 = f1_with(tried); f1 > best) {
      best = f1;
      preferences = tried;
    }
  }
  return preferences;
}

Calibration calibration_of_classes(const Answers& held_out, const TableSettings& settings) {
  Answers answers = logits_to_fit(held_out);
  if (answers.rows() == 0) return {};
  Calibration fitted{.rows = held_out.rows()};
  const bool is_balanced = settings.balance.value_or(false);
  if (is_balanced) fitted.bias.resize(answers.width);
  fit_temperature(answers, fitted);
  const Metric metric = settings.metric.value_or(Metric::LogLoss);
  if (metric != Metric::BalancedAccuracy && metric != Metric::F1 &&
      !(is_balanced && metric == Metric::Accuracy))
    return fitted;

  for (std::int64_t row = 0; row < answers.rows(); ++row)
    io::to_probabilities(std::span(answers.given).subspan(row * answers.width, answers.width), fitted);
  const std::vector<double> preferences = preferences_for(metric, answers);
  const double mean =
      std::reduce(preferences.begin(), preferences.end()) / static_cast<double>(answers.width);
  fitted.bias.resize(answers.width);
  for (std::int64_t i = 0; i < answers.width; ++i) {
    fitted.shift.push_back((fitted.bias[i] + preferences[i] - mean) / fitted.scale);
    fitted.bias[i] = mean - preferences[i];  // It takes the shift out of the probabilities again.
  }
  return fitted;
}

}  // namespace

TableModel calibrated(const TableModel& model, const Answers& held_out, const TableSettings& settings) {
  const Encoder& encoder = model.encoder();
  if (held_out.rows() == 0) return model.with({});
  if (held_out.task != encoder.target().task || held_out.width != encoder.outputs())
    throw ShapeError("calibrated: the answers are not of this model's task");
  static_cast<void>(baseline_of(settings.metric.value_or(usual_metric(encoder)), held_out));  // Checks both.
  if (held_out.task == Task::Classify) return model.with(calibration_of_classes(held_out, settings));
  Calibration fitted{.rows = held_out.rows()};
  const std::int64_t most = std::min(kMostResiduals, kResidualsInAll / held_out.width);
  for (std::int64_t target = 0; target < held_out.width; ++target)
    fitted.residuals.push_back(sorted_residuals(held_out.of_target(target), most));
  return model.with(fitted);
}

}  // namespace hl
