// When an epoch counts as the best, and when patience has run out.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

struct EarlyStopping {
  i64 patience;    ///< 0 turns it off.
  i64 best_epoch;  ///< Counted from 1; 0 for none.
  double best_loss;

  /// The first epoch always does. If its loss is not finite, no later one can, and the caller must give up.
  [[nodiscard]] HL_FUNCTION bool improves(double loss) const {
    return patience > 0 && (best_epoch == 0 || loss < best_loss);
  }
  [[nodiscard]] HL_FUNCTION bool has_run_out(i64 epoch) const {
    return patience > 0 && best_epoch > 0 && epoch - best_epoch >= patience;
  }
};

}  // namespace hl::math
