// The rows that the folds hold out, and what the trials answer on them.
#pragma once

#include "tabular/search/folds.hpp"

namespace hl::io {

/// A trial's outputs on the sampled rows of HeldOut, as multiples of a step.
struct KeptOutputs {
  double step = 0.0;
  std::vector<std::int16_t> values;
};

/// For each fold. They are NaN where training diverged.
struct TrialResult {
  std::vector<double> scores;
  std::vector<double> losses;
  /// Without values if it diverged. Absent if they were not kept.
  std::optional<KeptOutputs> outputs{};
};

class HeldOut {
 public:
  HeldOut(const Table& table, const Folds& folds, Encoder encoder);

  /// Of a fold's rows. `outputs` are those on all that it holds out.
  [[nodiscard]] Answers answers(std::int64_t fold, const Tensor& outputs) const;
  /// From the outputs on each fold.
  [[nodiscard]] KeptOutputs sample(const std::vector<Tensor>& outputs) const;
  /// Of the sampled rows, fold after fold.
  [[nodiscard]] Answers answers(const KeptOutputs& outputs) const;

  [[nodiscard]] std::int64_t sampled_values() const { return sample_.targets.size(0) * encoder_.outputs(); }
  /// Where each fold's sampled rows begin, and then where the last one's end.
  [[nodiscard]] const std::vector<std::int64_t>& starts() const { return starts_; }

 private:
  Encoder encoder_;
  // These have targets and weights alone.
  std::vector<Dataset> folds_;
  Dataset sample_;
  /// For each fold, the places of its sampled rows.
  std::vector<std::vector<std::int64_t>> sampled_;
  std::vector<std::int64_t> starts_{0};
};

/// The answers as a model would give them that is calibrated on `taught_by`.
[[nodiscard]] Answers calibrated_answers(Answers answers, const Answers& taught_by, const Encoder& encoder,
                                         const TableSettings& settings);

}  // namespace hl::io
