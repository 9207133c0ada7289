#include "hotloop/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "tabular/model/class_counts.hpp"
#include "tensor/names.hpp"

namespace hl {
namespace io {

std::vector<RocPoint> roc_curve(const Answers& answers, std::int64_t label) {
  std::vector<std::pair<double, std::int64_t>> ranked;
  ranked.reserve(answers.rows());
  for (std::int64_t row = 0; row < answers.rows(); ++row) {
    ranked.emplace_back(answers.given[row * answers.width + label], row);
    if (std::isnan(ranked.back().first)) return {};
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<RocPoint> curve(1);
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    const auto [chance, row] = ranked[i];
    if (i == 0 || chance != ranked[i - 1].first) curve.push_back(curve.back());
    const bool is_positive = answers.right[row] == static_cast<double>(label);
    (is_positive ? curve.back().true_positives : curve.back().false_positives) += answers.weight(row);
  }
  const RocPoint all = curve.back();
  if (all.false_positives == 0 || all.true_positives == 0) return {};
  for (RocPoint& point : curve)
    point = {point.false_positives / all.false_positives, point.true_positives / all.true_positives};
  return curve;
}

double area_under(const std::vector<RocPoint>& curve) {
  double area = curve.empty() ? NAN : 0.0;
  for (std::size_t i = 1; i < curve.size(); ++i) {
    area += (curve[i].false_positives - curve[i - 1].false_positives) *
            (curve[i].true_positives + curve[i - 1].true_positives) / 2;
  }
  return area;
}

std::vector<double> class_weights_in(const Answers& answers) {
  std::vector<double> totals(answers.width + 1);
  for (std::int64_t row = 0; row < answers.rows(); ++row) {
    const auto label = static_cast<std::int64_t>(answers.right[row]);
    totals[label < 0 ? answers.width : label] += answers.weight(row);
  }
  return totals;
}

}  // namespace io

namespace {

constexpr std::array<std::string_view, 8> kMetricNames{
    "accuracy", "balanced-accuracy", "f1", "auc", "log-loss", "rmse", "mae", "r2"};
constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

class WeightedMean {
 public:
  void add(double value, double weight = 1.0) {
    if (weight == 0) return;
    sum_ += weight * value;
    weight_ += weight;
  }
  [[nodiscard]] double value() const { return weight_ > 0 ? sum_ / weight_ : kUndefined; }

 private:
  double sum_ = 0.0;
  double weight_ = 0.0;
};

void require_consistent(const Answers& answers) {
  const auto fits = [&](const auto& list) { return list.empty() || std::ssize(list) == answers.rows(); };
  const auto is_label = [&](double label) {
    return label >= -1 && label < static_cast<double>(answers.width);
  };
  const bool classifies = answers.task == Task::Classify;
  if (answers.width < 1 || answers.given.size() != answers.right.size() * (classifies ? answers.width : 1) ||
      !fits(answers.weights) || !fits(answers.predicted))
    throw ShapeError("Answers: its lists differ in their numbers of rows");
  if (classifies &&
      !(std::ranges::all_of(answers.right, is_label) &&
        std::ranges::all_of(answers.predicted, [&](int own) { return own >= 0 && is_label(own); })))
    throw ValueError(text("Answers: a class index is out of range for ", answers.width, " classes"));
}

/// Accuracy, balanced accuracy or F1, from each class's weight of rows, of predictions and of hits.
double score_of_counts(Metric metric, const std::vector<double>& rows, const std::vector<double>& predicted,
                       const std::vector<double>& hits) {
  const auto f1 = [&](std::size_t label) { return 2 * hits[label] / (rows[label] + predicted[label]); };
  if (metric == Metric::F1 && rows.size() == 3) return f1(1);  // The third stands for unseen labels.
  WeightedMean mean;
  for (std::size_t label = 0; label < rows.size(); ++label) {
    if (metric == Metric::F1) {
      if (rows[label] + predicted[label] > 0) mean.add(f1(label));
    } else if (rows[label] > 0) {
      mean.add(hits[label] / rows[label], metric == Metric::Accuracy ? rows[label] : 1.0);
    }
  }
  return mean.value();
}

double score_of_classes(Metric metric, const Answers& answers) {
  WeightedMean mean;
  if (metric == Metric::LogLoss) {
    for (std::int64_t row = 0; row < answers.rows(); ++row) {
      if (answers.right[row] < 0) continue;
      const double chance =
          answers.given[row * answers.width + static_cast<std::int64_t>(answers.right[row])];
      mean.add(-std::log(std::max(chance, std::numeric_limits<double>::epsilon())), answers.weight(row));
    }
    return mean.value();
  }
  const std::vector<double> rows = io::class_weights_in(answers);
  if (metric == Metric::Auc) {
    for (std::int64_t label = answers.width == 2 ? 1 : 0; label < answers.width; ++label) {
      if (rows[label] > 0) mean.add(io::area_under(io::roc_curve(answers, label)));
    }
    return mean.value();
  }
  std::vector<double> predicted(rows.size());
  std::vector<double> hits(rows.size());
  for (std::int64_t row = 0; row < answers.rows(); ++row) {
    const std::int64_t label = answers.predicted_class(row);
    predicted[label] += answers.weight(row);
    if (answers.right[row] == static_cast<double>(label)) hits[label] += answers.weight(row);
  }
  return score_of_counts(metric, rows, predicted, hits);
}

double baseline_of_classes(Metric metric, const Answers& answers) {
  const std::vector<double> rows = io::class_weights_in(answers);
  const auto known = std::span(rows).first(answers.width);
  if (metric == Metric::Auc)
    return std::ranges::count_if(rows, [](double own) { return own > 0; }) > 1 ? 0.5 : kUndefined;
  if (metric == Metric::LogLoss) {
    const double total = std::reduce(known.begin(), known.end());
    WeightedMean entropy;
    for (const double own : known) entropy.add(std::log(total / own), own);
    return entropy.value();
  }
  const std::int64_t best =
      metric == Metric::F1 && answers.width == 2 ? 1 : std::ranges::max_element(known) - known.begin();
  std::vector<double> predicted(rows.size());
  std::vector<double> hits(rows.size());
  predicted[best] = std::reduce(rows.begin(), rows.end());
  hits[best] = rows[best];
  return score_of_counts(metric, rows, predicted, hits);
}

/// The median for MAE, and otherwise the mean.
double best_amount(Metric metric, const Answers& answers, std::int64_t target) {
  if (answers.rows() == 0) return kUndefined;
  const auto right = [&](std::int64_t row) { return answers.right[row * answers.width + target]; };
  if (metric != Metric::Mae) {
    WeightedMean offset;
    for (std::int64_t row = 0; row < answers.rows(); ++row)
      offset.add(right(row) - right(0), answers.weight(row));
    return right(0) + offset.value();
  }
  std::vector<std::pair<double, double>> sorted;
  double left = 0.0;
  for (std::int64_t row = 0; row < answers.rows(); ++row)
    left += sorted.emplace_back(right(row), answers.weight(row)).second / 2;
  std::ranges::sort(sorted);
  for (const auto& [amount, weight] : sorted) {
    left -= weight;
    if (left <= 0) return amount;
  }
  return sorted.back().first;
}

double score_of_amounts(Metric metric, const Answers& answers, bool of_constant) {
  WeightedMean over_targets;
  for (std::int64_t target = 0; target < answers.width; ++target) {
    const double constant = of_constant || metric == Metric::R2 ? best_amount(metric, answers, target) : 0.0;
    WeightedMean errors;
    WeightedMean variance;
    for (std::int64_t row = 0; row < answers.rows(); ++row) {
      const std::int64_t cell = row * answers.width + target;
      const double right = answers.right[cell];
      const double error = (of_constant ? constant : answers.given[cell]) - right;
      errors.add(metric == Metric::Mae ? std::abs(error) : error * error, answers.weight(row));
      variance.add((constant - right) * (constant - right), answers.weight(row));
    }
    if (metric == Metric::R2) {
      over_targets.add(variance.value() > 0 ? 1 - errors.value() / variance.value() : kUndefined);
    } else {
      over_targets.add(metric == Metric::Mae ? errors.value() : std::sqrt(errors.value()));
    }
  }
  return over_targets.value();
}

std::vector<MetricScore> all_scores_of(const Answers& answers) {
  std::vector<MetricScore> scores;
  for (const Metric metric : metrics_for(answers.task))
    scores.push_back({metric, score_of(metric, answers), baseline_of(metric, answers)});
  return scores;
}

}  // namespace

std::string to_string(Metric metric) { return name_of(metric, kMetricNames); }

Metric parse_metric(std::string_view name) {
  std::string dashed(name);
  std::ranges::replace(dashed, '_', '-');  // As the keys of JSON results spell it.
  return parse_name<Metric>("metric", dashed, kMetricNames);
}

bool higher_is_better(Metric metric) {
  return metric != Metric::LogLoss && metric != Metric::Rmse && metric != Metric::Mae;
}

std::vector<Metric> metrics_for(Task task) {
  if (task == Task::Regress) return {Metric::Rmse, Metric::Mae, Metric::R2};
  return {Metric::Accuracy, Metric::BalancedAccuracy, Metric::F1, Metric::Auc, Metric::LogLoss};
}

Metric usual_metric(const Encoder& encoder) {
  if (encoder.target().task == Task::Classify) return encoder.outputs() == 2 ? Metric::Auc : Metric::LogLoss;
  return encoder.outputs() == 1 ? Metric::Rmse : Metric::R2;
}

void require_metric_for(Task task, Metric metric) {
  const std::vector<Metric> known = metrics_for(task);
  if (std::ranges::count(known, metric) > 0) return;
  std::string list;
  for (const Metric own : known) list += (list.empty() ? "" : ", ") + to_string(own);
  throw ValueError(text("--metric ", to_string(metric), " does not fit the task, which is to ",
                        to_string(task), "; choose among ", list));
}

Answers Answers::from(const Encoder& encoder, const Tensor& outputs, const Tensor& targets,
                      const Tensor& weights) {
  const auto doubles = [](const Tensor& tensor) {
    const std::vector<float> values = tensor.defined() ? tensor.to_vector() : std::vector<float>();
    return std::vector<double>(values.begin(), values.end());
  };
  Answers answers{encoder.target().task, encoder.outputs(), encoder.values(outputs), doubles(targets),
                  doubles(weights)};
  if (answers.task == Task::Regress) answers.right = encoder.values(targets.reshape(outputs.shape()));
  require_consistent(answers);
  return answers;
}

std::int64_t Answers::predicted_class(std::int64_t row) const {
  if (!predicted.empty()) return predicted[row];
  const auto first = given.begin() + row * width;
  return std::max_element(first, first + width) - first;
}

Answers Answers::of_target(std::int64_t target) const {
  if (task != Task::Regress || target < 0 || target >= width)
    throw ShapeError(text("Answers: there is no numeric target ", target));
  Answers own{.task = task, .weights = weights};
  for (std::int64_t row = 0; row < rows(); ++row) {
    own.given.push_back(given[row * width + target]);
    own.right.push_back(right[row * width + target]);
  }
  return own;
}

void Answers::append(const Answers& more) {
  if (given.empty()) {
    task = more.task;
    width = more.width;
  }
  if (more.task != task || more.width != width)
    throw ShapeError("Answers: those appended are of another task");
  const auto extend = [](auto& list, const auto& rest) { list.insert(list.end(), rest.begin(), rest.end()); };
  extend(given, more.given);
  extend(right, more.right);
  extend(weights, more.weights);
  extend(predicted, more.predicted);
}

double score_of(Metric metric, const Answers& answers) {
  require_metric_for(answers.task, metric);
  require_consistent(answers);
  return answers.task == Task::Regress ? score_of_amounts(metric, answers, /*of_constant=*/false)
                                       : score_of_classes(metric, answers);
}

double baseline_of(Metric metric, const Answers& answers) {
  require_metric_for(answers.task, metric);
  require_consistent(answers);
  return answers.task == Task::Regress ? score_of_amounts(metric, answers, /*of_constant=*/true)
                                       : baseline_of_classes(metric, answers);
}

const MetricScore& Score::operator[](Metric metric) const {
  const auto found = std::ranges::find(metrics, metric, &MetricScore::metric);
  if (found == metrics.end()) throw ValueError(text("Score: this task has no ", to_string(metric)));
  return *found;
}

Score score_of(const Answers& answers) {
  Score score{0, 0, kUndefined, kUndefined, kUndefined, all_scores_of(answers)};
  score.rows = answers.rows();
  score.weighted = !answers.weights.empty();
  if (answers.task != Task::Regress) {
    score.unseen = std::ranges::count(answers.right, -1.0);
    score.accuracy = score[Metric::Accuracy].value;
    return score;
  }
  score.rmse = score[Metric::Rmse].value;
  score.mae = score[Metric::Mae].value;
  for (std::int64_t target = 0; answers.width > 1 && target < answers.width; ++target)
    score.targets.push_back({text(target), all_scores_of(answers.of_target(target))});
  return score;
}

}  // namespace hl
