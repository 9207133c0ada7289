// What a sweep's rows were to version 1, which rounded a number or not by where its row stood.
#pragma once

#include "tabular/search/plan.hpp"

namespace hl::io {

class RoundedRows {
 public:
  explicit RoundedRows(const SweepPlan& plan);

  /// Whether a journal with this fingerprint may have been made from the plan's rows.
  [[nodiscard]] bool may_have(const Json& fingerprint) const;
  /// Whether a trial in that journal was scored on those rows, and the rounding can have told it little.
  [[nodiscard]] bool vouch_for(const Json& fingerprint, const TableSettings& settings) const;

 private:
  [[nodiscard]] bool may_leak_through(int bins) const;

  std::uint32_t fingerprint_ = 0;
  /// Of the rows, that of the commonest number that was rounded in some and not in others.
  double largest_share_ = 0.0;
  int planned_bins_;
  bool read_otherwise_ = false;
};

}  // namespace hl::io
