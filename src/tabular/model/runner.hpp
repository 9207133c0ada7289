// Runs a table model's networks, and joins their answers.
#pragma once

#include "hotloop/table_model.hpp"

namespace hl::io {

/// As TableModel::outputs and TableModel::spread give them.
struct Outputs {
  Tensor values;
  Tensor spread;
};

class Runner {
 public:
  Runner(const TableModel& model, const PredictOptions& options);

  [[nodiscard]] Outputs run(const Tensor& inputs);
  [[nodiscard]] Outputs run(const Table& table);
  [[nodiscard]] Answers answer(const Dataset& data);

 private:
  TableModel model_;
  std::vector<Trainer> members_;
  std::vector<float> input_scales_;
  std::function<void()> on_progress_;
};

/// Turns one row of a classifier's outputs into its probabilities.
void to_probabilities(std::span<double> outputs, const Calibration& calibration);
/// As Encoder::values, but calibrated.
[[nodiscard]] std::vector<double> values_of(const TableModel& model, const Tensor& outputs);
/// Gives the rows of `answers` the model's answers from these outputs.
void set_given(Answers& answers, const TableModel& model, const Tensor& outputs);
/// With the targets' names.
[[nodiscard]] Score named_score(const Answers& answers, const Encoder& encoder);

/// Cuts `rows` into blocks whose features and outputs take little memory. No rows are one block too, so that
/// the table's columns are still checked.
[[nodiscard]] std::vector<Encoder::Rows> blocks_of(Encoder::Rows rows, const Encoder& encoder,
                                                   std::int64_t members);

}  // namespace hl::io
