// A model that takes a table's raw cells and answers in the user's labels or units.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

#include "hotloop/encoder.hpp"
#include "hotloop/trainer.hpp"

namespace hl {

struct PredictOptions {
  Device device = Device::automatic();
  Executor executor = Executor::Auto;
  /// In fp32, every device and the exports agree up to rounding.
  Precision precision = Precision::FP32;
};

/// A measure is NaN for the other task, and for no rows.
struct Score {
  /// Those that have a target.
  std::int64_t rows = 0;
  /// Those among them whose label training never saw. They count as wrong.
  std::int64_t unseen = 0;
  double accuracy = 0.0;
  // In the target's units.
  double rmse = 0.0;
  double mae = 0.0;
};

/// A handle, like Sequential. Read its tables with `encoder().read`.
class TableModel {
 public:
  /// Throws ShapeError unless the network takes the encoder's features and gives its outputs.
  TableModel(Encoder encoder, Sequential network);

  /// The file is a model file, as of `save_model`, that also holds the encoder.
  [[nodiscard]] static TableModel load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;

  [[nodiscard]] const Encoder& encoder() const noexcept { return encoder_; }
  [[nodiscard]] const Sequential& network() const noexcept { return network_; }

  /// The network's outputs, fp32 [rows, outputs] on the CPU: logits, or the standardized target.
  [[nodiscard]] Tensor outputs(const Table& table, const PredictOptions& options = {}) const;
  /// A label or a number for every row.
  [[nodiscard]] std::vector<std::string> predict(const Table& table,
                                                 const PredictOptions& options = {}) const;
  [[nodiscard]] Score evaluate(const Table& table, const PredictOptions& options = {}) const;
  [[nodiscard]] Score evaluate(const Table& table, Encoder::Rows rows,
                               const PredictOptions& options = {}) const;

 private:
  Encoder encoder_;
  Sequential network_;
};

/// Writes a model's outputs as CSV: "prediction", and then if wanted the probability of each class. A label
/// that a spreadsheet would run as a formula gets an apostrophe in front.
void write_predictions(std::ostream& out, const Encoder& encoder, const Tensor& outputs,
                       bool probabilities = false);

}  // namespace hl
