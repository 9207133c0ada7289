// Predictions as CSV, a block of rows at a time.
#pragma once

#include <functional>

#include "tabular/model/runner.hpp"

namespace hl::io {

/// Writes what write_predictions describes, for one table after another under one header.
class PredictionWriter {
 public:
  /// Takes the next stretch of text, or throws.
  using Sink = std::function<void(std::string_view)>;

  PredictionWriter(const TableModel& model, const PredictOptions& options, bool probabilities, Sink sink);

  void write(const Table& table);

 private:
  void append_rows(const Outputs& outputs);

  Encoder encoder_;
  std::int64_t members_;
  /// The number of columns of probabilities.
  std::size_t classes_;
  Runner runner_;
  Sink sink_;
  /// Not yet written. The header waits here until the first rows are known to be sound.
  std::string text_;
};

}  // namespace hl::io
