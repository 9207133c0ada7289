// The report's figures, as HTML.
#pragma once

#include "hotloop/table_training.hpp"

namespace hl::io {

[[nodiscard]] std::string learning_curves(const TableTraining& training);
[[nodiscard]] std::string confusion_matrix(const Answers& answers, const TargetColumn& target);
[[nodiscard]] std::string residual_plots(const Answers& answers);

}  // namespace hl::io
