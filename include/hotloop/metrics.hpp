// Scores of a table model's answers, each beside what a constant scores. docs/command-line.md defines them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hotloop/encoder.hpp"

namespace hl {

/// Of two classes, F1 is that of the second. Over more classes F1 and AUC are plain means, and so is every
/// metric over several targets.
enum class Metric : std::uint8_t { Accuracy, BalancedAccuracy, F1, Auc, LogLoss, Rmse, Mae, R2 };

/// "accuracy", "balanced-accuracy", "f1", "auc", "log-loss", "rmse", "mae" or "r2".
[[nodiscard]] std::string to_string(Metric metric);
[[nodiscard]] Metric parse_metric(std::string_view name);
[[nodiscard]] bool higher_is_better(Metric metric);
[[nodiscard]] std::vector<Metric> metrics_for(Task task);
/// AUC for two classes, log loss for more, RMSE for one amount and R² for several.
[[nodiscard]] Metric usual_metric(const Encoder& encoder);
/// Throws ValueError unless the metric is one of the task's.
void require_metric_for(Task task, Metric metric);

/// A model's answers beside the right ones. They do not depend on an encoder's scales, so those of several
/// folds can be joined, and those of several models averaged.
struct Answers {
  Task task = Task::Classify;
  /// The number of classes or targets.
  std::int64_t width = 1;
  /// [rows, width]: probabilities, or amounts in the targets' units.
  std::vector<double> given{};
  /// [rows] of class indices, with -1 for a label that training never saw; or [rows, width] of amounts.
  std::vector<double> right{};
  /// [rows], or empty if all count alike.
  std::vector<double> weights{};
  /// [rows] of class indices, or empty if the likeliest class is the predicted one.
  std::vector<std::int32_t> predicted{};

  /// From a network's outputs, and targets and weights as Encoder::encode gives them.
  [[nodiscard]] static Answers from(const Encoder& encoder, const Tensor& outputs, const Tensor& targets,
                                    const Tensor& weights = {});

  [[nodiscard]] std::int64_t rows() const { return std::ssize(given) / width; }
  [[nodiscard]] double weight(std::int64_t row) const { return weights.empty() ? 1.0 : weights[row]; }
  [[nodiscard]] std::int64_t predicted_class(std::int64_t row) const;
  /// Those on one of several targets.
  [[nodiscard]] Answers of_target(std::int64_t target) const;
  void append(const Answers& more);
};

/// NaN where the rows do not define it, as for the AUC of one class. A label that training never saw counts
/// as wrong, but the log loss leaves it out. Throws ValueError for a metric of the other task.
[[nodiscard]] double score_of(Metric metric, const Answers& answers);
/// The best score that one answer for all of these rows can reach.
[[nodiscard]] double baseline_of(Metric metric, const Answers& answers);

struct MetricScore {
  Metric metric = Metric::Accuracy;
  double value = 0.0;
  double baseline = 0.0;
};

struct TargetScore {
  /// Answers have no names, so a score of those has the target's index.
  std::string name{};
  std::vector<MetricScore> metrics{};
};

/// A measure is NaN for the other task, and for no rows.
struct Score {
  /// Those that have a target.
  std::int64_t rows = 0;
  /// Those among them whose label training never saw. They count as wrong.
  std::int64_t unseen = 0;
  double accuracy = 0.0;
  // In the target's units.
  double rmse = 0.0;
  double mae = 0.0;
  /// Every metric of the task, those above included.
  std::vector<MetricScore> metrics{};
  /// The same for each target, if there are several.
  std::vector<TargetScore> targets{};
  bool weighted = false;

  /// Throws ValueError for a metric of the other task.
  [[nodiscard]] const MetricScore& operator[](Metric metric) const;
};

[[nodiscard]] Score score_of(const Answers& answers);

}  // namespace hl
