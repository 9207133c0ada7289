// The report's sections on how good the model is, and on what it relies.
#pragma once

#include "hotloop/importance.hpp"

namespace hl::io {

/// "AUC", "log loss" and so on.
[[nodiscard]] std::string title_of(Metric metric);
/// Every metric beside the constant's.
[[nodiscard]] std::string score_table(const Score& score, Metric leading);
[[nodiscard]] std::string roc_and_calibration(const Answers& answers, const TargetColumn& target);
/// The columns' importance, and the effect of the first few. Empty if the rows do not define the metric.
[[nodiscard]] std::string importance_and_effects(const TableModel& model, const Table& table,
                                                 Encoder::Rows rows, Metric metric,
                                                 const PredictOptions& options);

}  // namespace hl::io
