// A model's answers beside the right ones.
#pragma once

#include "hotloop/table_model.hpp"

namespace hl::io {

/// For each usable row, class indices or values in the target's units.
struct Answers {
  Answers(const TableModel& model, const Table& table, Encoder::Rows rows, const PredictOptions& options);

  [[nodiscard]] Score score() const;

  Task task;
  std::vector<double> right;
  std::vector<double> given;
  std::int64_t unseen = 0;
};

}  // namespace hl::io
