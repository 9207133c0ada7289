// The commands that run a trained model: eval and predict.
#include <iostream>
#include <sstream>

#include "arguments.hpp"
#include "hotloop/error.hpp"
#include "output.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::cli {
namespace {

PredictOptions options_from(const Arguments& arguments) {
  // The fused executor has no fp32.
  const Precision usual =
      arguments.executor == Executor::Fused ? Precision::Auto : PredictOptions{Device::cpu()}.precision;
  return {Device::parse(arguments.device), arguments.executor, arguments.precision.value_or(usual)};
}

Table read_for(const TableModel& model, const Arguments& arguments) {
  Table table = model.encoder().read(arguments.data, arguments.reading);
  print_notes(table.notes());
  return table;
}

}  // namespace

int eval(const Arguments& arguments) {
  const TableModel model = TableModel::load(arguments.model);
  const Table table = read_for(model, arguments);
  const Score score = model.evaluate(table, options_from(arguments));
  if (score.rows == 0) throw DataError(arguments.data + ": no row has a target");
  if (score.rows < table.rows())
    print_notes({text("Left out ", table.rows() - score.rows, " rows without a target.")});
  if (arguments.json) {
    print_json(json_of(score));
  } else {
    std::cout << words_for(score) << '\n';
  }
  return Success;
}

int predict(const Arguments& arguments) {
  check_outputs({{"--out", arguments.out}}, {{"the model", arguments.model}, {"the input", arguments.data}});
  const TableModel model = TableModel::load(arguments.model);
  std::ostringstream file;
  write_predictions(arguments.out.empty() ? std::cout : file, model, read_for(model, arguments),
                    options_from(arguments), arguments.probabilities);
  if (!arguments.out.empty()) write_atomically(arguments.out, file.view());
  return Success;
}

}  // namespace hl::cli
