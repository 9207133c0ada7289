#include "tabular/search/selection.hpp"

#include <algorithm>
#include <cmath>

#include "tabular/model/class_counts.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/search/parts.hpp"

namespace hl::io {
namespace {

/// A trial may be picked again, which is how it gains weight.
constexpr int kPicks = 32;

Answers rows_between(const Answers& all, std::int64_t begin, std::int64_t end) {
  const auto cut = [&](const std::vector<double>& values) {
    const std::int64_t width = std::ssize(values) / all.rows();
    return std::vector(values.begin() + begin * width, values.begin() + end * width);
  };
  return {all.task, all.width, cut(all.given), cut(all.right), cut(all.weights)};
}

std::vector<float> terms_of(const Answers& answers, const std::vector<TargetColumn>& targets) {
  std::vector<float> terms(answers.right.size());
  for (std::size_t i = 0; i < terms.size(); ++i) {
    terms[i] = static_cast<float>(
        answers.task == Task::Classify
            ? std::max(answers.given[i * answers.width + static_cast<std::size_t>(answers.right[i])], 1e-7)
            : (answers.given[i] - answers.right[i]) / targets[i % targets.size()].deviation);
  }
  return terms;
}

std::vector<float> weights_of_terms(const Answers& answers, bool balances) {
  const std::vector<double> totals = balances ? class_weights_in(answers) : std::vector<double>();
  std::vector<float> weights(answers.right.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double weight = answers.weight(static_cast<std::int64_t>(i / (weights.size() / answers.rows())));
    weights[i] = static_cast<float>(
        balances && weight > 0 ? weight / totals[static_cast<std::size_t>(answers.right[i])] : weight);
  }
  return weights;
}

}  // namespace

Answers mixed_answers(const Shares& shares, const SweepPlan& plan, const Journal& journal) {
  Answers mean;
  for (const auto& [trial, share] : shares) {
    const Answers own = plan.held_out.answers(journal.outputs_of(trial));
    if (mean.given.empty()) {
      mean = own;
      std::ranges::fill(mean.given, 0.0);
    }
    for (std::size_t i = 0; i < own.given.size(); ++i) mean.given[i] += share * own.given[i];
  }
  return mean;
}

Selection::Selection(const SweepPlan& plan, const Journal& journal, std::int64_t trials)
    : plan_(&plan),
      journal_(&journal),
      penalty_(plan.fixed.task == Task::Classify          ? Penalty::Logarithm
               : plan.fixed.loss.value_or("mse") == "mse" ? Penalty::Square
                                                          : Penalty::Size) {
  for (const auto& [number, result] : journal.results()) {
    if (number <= trials && !journal.outputs_of(number).values.empty()) numbers_.push_back(number);
  }
  terms_.resize(numbers_.size());
  for_each_part(std::ssize(numbers_), [&](std::int64_t i) {
    const Answers answers = plan.held_out.answers(journal.outputs_of(numbers_[i]));
    terms_[i] = terms_of(answers, plan.encoder.targets());
    if (i == 0) weights_ = weights_of_terms(answers, chosen(plan.fixed.balance));
  });
}

double Selection::loss_with(const std::vector<float>& last, const std::vector<float>& sums, int count,
                            const std::vector<float>& weights) const {
  const float share = 1.0F / static_cast<float>(count);
  const auto mean = [&](std::size_t i) { return (sums[i] + last[i]) * share; };
  double loss = 0.0;
  if (penalty_ != Penalty::Logarithm) {
    for (std::size_t i = 0; i < sums.size(); ++i)
      loss += weights[i] * (penalty_ == Penalty::Square ? mean(i) * mean(i) : std::abs(mean(i)));
    return loss;
  }
  // Neighbours of equal weight share one logarithm. A double holds the product of 32 terms from 1e-7 up.
  for (std::size_t i = 0; i < sums.size();) {
    const float weight = weights[i];
    const std::size_t end = std::min(i + 32, sums.size());
    double product = mean(i);
    for (++i; i < end && weights[i] == weight; ++i) product *= mean(i);
    loss -= weight * std::log(product);
  }
  return loss;
}

Shares Selection::shares(std::int64_t without) const {
  Shares shares;
  if (numbers_.empty()) return shares;
  std::vector<float> weights = weights_;
  if (const std::vector<std::int64_t>& starts = plan_->held_out.starts(); without >= 0) {
    const std::int64_t width = std::ssize(weights) / starts.back();
    std::fill(weights.begin() + starts[without] * width, weights.begin() + starts[without + 1] * width, 0.0F);
  }
  std::vector<float> sums(weights.size());
  std::vector<double> losses(numbers_.size());
  for (int count = 1; count <= kPicks; ++count) {
    for_each_part(std::ssize(numbers_), [&](std::int64_t i) {
      const bool has_room = std::ssize(shares) < plan_->members || shares.contains(numbers_[i]);
      losses[i] = has_room ? loss_with(terms_[i], sums, count, weights) : HUGE_VAL;
    });
    const auto best = std::ranges::min_element(losses) - losses.begin();
    shares[numbers_[best]] += 1.0 / kPicks;
    std::ranges::transform(sums, terms_[best], sums.begin(), std::plus());
  }
  return shares;
}

Selection::Judged Selection::judged() const {
  const std::vector<std::int64_t>& starts = plan_->held_out.starts();
  std::vector<Judged> folds(starts.size() - 1);
  // One after another, since the trials keep more threads busy than the folds would.
  std::vector<Shares> chosen(folds.size());
  for (std::int64_t fold = 0; fold < std::ssize(folds); ++fold) chosen[fold] = shares(fold);
  for_each_part(std::ssize(folds), [&](std::int64_t fold) {
    const Answers all = mixed_answers(chosen[fold], *plan_, *journal_);
    Answers others = rows_between(all, 0, starts[fold]);
    others.append(rows_between(all, starts[fold + 1], all.rows()));
    folds[fold].raw = rows_between(all, starts[fold], starts[fold + 1]);
    folds[fold].calibrated = calibrated_answers(folds[fold].raw, others, plan_->encoder, plan_->fixed);
  });
  for (const Judged& own : std::span(folds).subspan(1)) {
    folds[0].raw.append(own.raw);
    folds[0].calibrated.append(own.calibrated);
  }
  return folds[0];
}

}  // namespace hl::io
