// Weighs trials into an ensemble by their out-of-fold answers (Caruana, Niculescu-Mizil, Crew and Ksikes,
// 2004).
#pragma once

#include "tabular/search/journal.hpp"

namespace hl::io {

/// By the trials' numbers. They add up to 1.
using Shares = std::map<std::int64_t, double>;

/// The weighted mean of the trials' answers on the sampled rows. The journal has their outputs.
[[nodiscard]] Answers mixed_answers(const Shares& shares, const SweepPlan& plan, const Journal& journal);

class Selection {
 public:
  /// Among the first `trials`, as far as the journal has their outputs.
  Selection(const SweepPlan& plan, const Journal& journal, std::int64_t trials);

  /// Empty if there is no trial to take. The rows of the fold `without` have no say.
  [[nodiscard]] Shares shares(std::int64_t without = -1) const;

  struct Judged {
    /// Each fold's rows, by the ensemble that the other folds choose.
    Answers raw;
    /// The same, each also calibrated on the other folds.
    Answers calibrated;
  };
  [[nodiscard]] Judged judged() const;

 private:
  enum class Penalty : std::uint8_t { Logarithm, Square, Size };

  /// Of the mean of `count` trials, of which all but the last add up to `sums`.
  [[nodiscard]] double loss_with(const std::vector<float>& last, const std::vector<float>& sums, int count,
                                 const std::vector<float>& weights) const;

  const SweepPlan* plan_;
  const Journal* journal_;
  Penalty penalty_;
  std::vector<std::int64_t> numbers_;
  /// For each of those, the probability of each row's class, or its standardized error on each target.
  std::vector<std::vector<float>> terms_;
  std::vector<float> weights_;  ///< Of each term.
};

}  // namespace hl::io
