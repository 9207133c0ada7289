#include "hotloop/table_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "hotloop/error.hpp"
#include "hotloop/tensor_math.hpp"
#include "io/table_model/answers.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// It has a copy of the network, because a Trainer moves its model to its device.
Trainer runner_for(const Sequential& network, const PredictOptions& options) {
  return {network.clone(),
          MSE(),
          SGD(),
          {.device = options.device, .executor = options.executor, .precision = options.precision}};
}

/// Calls `use(block, first)` on few enough rows at a time that their features take little memory. No rows are
/// one block too, so that the table's columns are still checked.
template <class Use>
void in_blocks(const Encoder& encoder, Encoder::Rows rows, Use use) {
  constexpr std::size_t kBlockValues = std::size_t{1} << 22U;
  const std::size_t size = 1 + kBlockValues / (encoder.features().size() + encoder.outputs());
  for (std::size_t first = 0; first == 0 || first < rows.size(); first += size)
    use(rows.subspan(first, std::min(size, rows.size() - first)), static_cast<std::int64_t>(first));
}

}  // namespace

namespace io {

std::vector<std::int64_t> every_row(const Table& table) {
  std::vector<std::int64_t> rows(table.rows());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Answers::Answers(const TableModel& model, const Table& table, Encoder::Rows rows,
                 const PredictOptions& options)
    : task(model.encoder().target().task) {
  const Encoder& encoder = model.encoder();
  const TargetRows sorted = encoder.target_rows(table, rows);
  unseen = std::ssize(sorted.unseen);
  const auto append = [&](std::vector<double>& list, const Tensor& values) {
    const TargetColumn& target = encoder.target();
    for (const float value : values.to_vector())
      list.push_back(task == Task::Classify ? value : value * target.deviation + target.mean);
  };
  Trainer runner = runner_for(model.network(), options);
  in_blocks(encoder, sorted.usable, [&](Encoder::Rows block, std::int64_t /*first*/) {
    const Dataset data = encoder.encode(table, block);
    const Tensor outputs = runner.predict(data);
    append(right, data.targets);
    append(given, task == Task::Classify ? argmax(outputs, 1) : outputs);
  });
}

Score Answers::score() const {
  constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
  const std::int64_t rows = std::ssize(right) + unseen;
  if (rows == 0) return {0, 0, kNone, kNone, kNone};
  double hits = 0.0;
  double squares = 0.0;
  double sizes = 0.0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    const double error = given[i] - right[i];
    hits += error == 0.0 ? 1.0 : 0.0;
    squares += error * error;
    sizes += std::abs(error);
  }
  const auto count = static_cast<double>(rows);
  if (task == Task::Classify) return {rows, unseen, hits / count, kNone, kNone};
  return {rows, unseen, kNone, std::sqrt(squares / count), sizes / count};
}

}  // namespace io

TableModel::TableModel(Encoder encoder, Sequential network)
    : encoder_(std::move(encoder)), network_(std::move(network)) {
  const std::int64_t features = std::ssize(encoder_.features());
  if (network_.input_width() == features && network_.output_width() == encoder_.outputs()) return;
  throw ShapeError(text("TableModel: the encoder has ", features, " features and ", encoder_.outputs(),
                        " outputs, but the network has ", network_.input_width(), " and ",
                        network_.output_width()));
}

Tensor TableModel::outputs(const Table& table, const PredictOptions& options) const {
  Tensor result = Tensor::empty({table.rows(), encoder_.outputs()}, DType::F32, Device::cpu());
  Trainer runner = runner_for(network_, options);
  in_blocks(encoder_, io::every_row(table), [&](Encoder::Rows block, std::int64_t first) {
    result.slice(0, first, first + std::ssize(block))
        .copy_from(runner.predict(encoder_.encode_inputs(table, block)));
  });
  return result;
}

std::vector<std::string> TableModel::predict(const Table& table, const PredictOptions& options) const {
  return encoder_.decode(outputs(table, options));
}

Score TableModel::evaluate(const Table& table, const PredictOptions& options) const {
  return evaluate(table, io::every_row(table), options);
}

Score TableModel::evaluate(const Table& table, Encoder::Rows rows, const PredictOptions& options) const {
  return io::Answers(*this, table, rows, options).score();
}

}  // namespace hl
