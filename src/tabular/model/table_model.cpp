#include "hotloop/table_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/model/limits.hpp"
#include "hotloop/error.hpp"
#include "hotloop/tensor_math.hpp"
#include "tabular/model/answers.hpp"
#include "tabular/model/runner.hpp"
#include "tabular/read/data.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace io {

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
  Runner runner(model, options);
  for (const Encoder::Rows block : blocks_of(sorted.usable, encoder, model.members())) {
    const Dataset data = encoder.encode(table, block);
    const Tensor outputs = runner.run(data.inputs).values;
    append(right, data.targets);
    append(given, task == Task::Classify ? argmax(outputs, 1) : outputs);
  }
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
    : TableModel(std::move(encoder), std::vector{std::move(network)}) {}

TableModel::TableModel(Encoder encoder, std::vector<Sequential> members)
    : encoder_(std::move(encoder)), networks_(std::move(members)) {
  if (networks_.empty() || std::ssize(networks_) > io::kMaxMembers)
    throw ValueError(
        text("TableModel: there must be 1 to ", io::kMaxMembers, " members, not ", networks_.size()));
  const std::int64_t features = std::ssize(encoder_.features());
  for (const Sequential& own : networks_) {
    if (own.input_width() == features && own.output_width() == encoder_.outputs()) continue;
    throw ShapeError(text("TableModel: the encoder has ", features, " features and ", encoder_.outputs(),
                          " outputs, but the network has ", own.input_width(), " and ", own.output_width()));
  }
}

const Sequential& TableModel::network(std::int64_t member) const {
  if (member < 0 || member >= members())
    throw ShapeError(text("TableModel: there is no member ", member, " among ", members()));
  return networks_[member];
}

Tensor TableModel::outputs(const Table& table, const PredictOptions& options) const {
  return io::Runner(*this, options).run(table).values;
}

Tensor TableModel::spread(const Table& table, const PredictOptions& options) const {
  return io::Runner(*this, options).run(table).spread;
}

std::vector<std::string> TableModel::predict(const Table& table, const PredictOptions& options) const {
  return encoder_.decode(outputs(table, options));
}

Score TableModel::evaluate(const Table& table, const PredictOptions& options) const {
  return evaluate(table, io::all_rows(table), options);
}

Score TableModel::evaluate(const Table& table, Encoder::Rows rows, const PredictOptions& options) const {
  return io::Answers(*this, table, rows, options).score();
}

}  // namespace hl
