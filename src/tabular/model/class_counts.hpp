// The counts behind the metrics of a classifier.
#pragma once

#include "hotloop/metrics.hpp"

namespace hl::io {

struct RocPoint {
  double false_positives = 0.0;
  double true_positives = 0.0;
};

/// The rates for one class against the rest, from (0, 0) to (1, 1). Empty unless the rows have both.
[[nodiscard]] std::vector<RocPoint> roc_curve(const Answers& answers, std::int64_t label);
[[nodiscard]] double area_under(const std::vector<RocPoint>& curve);

/// The weight of the rows of each class, and last of those whose label training never saw.
[[nodiscard]] std::vector<double> class_weights_in(const Answers& answers);

}  // namespace hl::io
