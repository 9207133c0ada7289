#include "hotloop/importance.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "formats/file.hpp"
#include "math/shuffle.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/model/runner.hpp"
#include "tabular/model/split.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// The outputs for `rows`, with one input's cells taken from `donors`.
Tensor outputs_with(io::Runner& runner, const TableModel& model, const Table& table, Encoder::Rows rows,
                    std::size_t input, Encoder::Rows donors) {
  const Encoder& encoder = model.encoder();
  Tensor outputs = Tensor::empty({std::ssize(rows), encoder.outputs()}, DType::F32, Device::cpu());
  std::int64_t first = 0;
  for (const Encoder::Rows block : io::blocks_of(rows, encoder, model.members())) {
    const Tensor inputs =
        io::EncoderData::of(encoder).encode_inputs(table, block, input, donors.subspan(first, block.size()));
    outputs.slice(0, first, first + std::ssize(block)).copy_from(runner.run(inputs).values);
    first += std::ssize(block);
  }
  return outputs;
}

/// A row for each of the values at which a column's effect is shown.
std::vector<std::int64_t> typical_rows(const io::ColumnData& column, Encoder::Rows rows, std::int64_t most) {
  std::vector<std::int64_t> present(rows.begin(), rows.end());
  std::erase_if(present, [&](std::int64_t row) { return io::is_missing(column, row); });
  std::vector<std::int64_t> typical;
  if (column.is_categorical()) {
    std::map<std::int32_t, std::int64_t> counts;
    for (const std::int64_t row : present) {
      if (++counts[column.codes[row]] == 1) typical.push_back(row);
    }
    std::ranges::stable_sort(typical, std::greater(),
                             [&](std::int64_t row) { return counts[column.codes[row]]; });
    typical.resize(std::min(std::ssize(typical), most));
    return typical;
  }
  const auto number = [&](std::int64_t row) { return column.numbers[row]; };
  std::ranges::sort(present, {}, number);
  most = std::min(most, std::ssize(present));
  for (std::int64_t i = 0; i < most; ++i) {
    const std::int64_t row = present[(2 * i + 1) * std::ssize(present) / (2 * most)];
    if (typical.empty() || number(typical.back()) != number(row)) typical.push_back(row);
  }
  // A column that is nearly always the same has its effect in the rest.
  if (typical.size() == 1 && most > 1) {
    if (number(present.front()) < number(typical[0])) typical.insert(typical.begin(), present.front());
    if (number(present.back()) > number(typical.back())) typical.push_back(present.back());
  }
  return typical;
}

}  // namespace

std::vector<Importance> permutation_importance(const TableModel& model, const Table& table,
                                               Encoder::Rows rows, const ImportanceOptions& options) {
  if (options.repeats < 1 || options.max_rows < 2)
    throw ValueError("permutation_importance: repeats must be at least 1, and max_rows at least 2");
  const Encoder& encoder = model.encoder();
  const Metric metric = options.metric.value_or(usual_metric(encoder));
  const std::vector<std::int64_t> used =
      io::drawn_from(encoder.target_rows(table, rows).usable, options.max_rows, options.seed);
  Answers answers = model.answers(table, used, options.predicting);
  const double whole = score_of(metric, answers);
  if (std::isnan(whole)) {
    throw io::file_error(io::TableData::of(table).path,
                         text("has too few different targets to measure importance by ", to_string(metric)));
  }
  io::Runner runner(model, options.predicting);
  std::vector<Importance> result;
  for (const InputColumn& column : encoder.columns()) {
    double sum = 0.0;
    double squares = 0.0;
    for (std::int64_t repeat = 0; repeat < options.repeats; ++repeat) {
      const std::vector<std::int64_t> donors =
          io::drawn_from(used, std::ssize(used), math::derive_seed(options.seed, repeat + 1));
      io::set_given(answers, model, outputs_with(runner, model, table, used, result.size(), donors));
      const double shuffled = score_of(metric, answers);
      const double harm = higher_is_better(metric) ? whole - shuffled : shuffled - whole;
      sum += harm;
      squares += harm * harm;
    }
    const auto count = static_cast<double>(options.repeats);
    result.push_back(
        {column.name, sum / count, std::sqrt(std::max(squares / count - sum * sum / count / count, 0.0))});
  }
  std::ranges::stable_sort(result, std::greater(), &Importance::mean);
  return result;
}

std::vector<Importance> permutation_importance(const TableModel& model, const Table& table,
                                               const ImportanceOptions& options) {
  return permutation_importance(model, table, io::all_rows(table), options);
}

std::vector<Effect> partial_dependence(const TableModel& model, const Table& table, Encoder::Rows rows,
                                       std::string_view column, std::int64_t values,
                                       const PredictOptions& options) {
  const Encoder& encoder = model.encoder();
  const auto found = std::ranges::find(encoder.columns(), column, &InputColumn::name);
  if (found == encoder.columns().end()) throw ValueError("the model reads no column " + io::quote(column));
  if (values < 1) throw ValueError(text("partial_dependence: values must be at least 1, but is ", values));
  io::check_rows(io::TableData::of(table), rows);
  const std::size_t input = found - encoder.columns().begin();
  const io::ColumnData& cells = io::EncoderData::of(encoder).input_in(table, input);
  io::Runner runner(model, options);
  std::vector<Effect> effects;
  for (const std::int64_t donor : typical_rows(cells, rows, values)) {
    const std::vector<std::int64_t> donors(rows.size(), donor);
    const std::vector<double> answers =
        io::values_of(model, outputs_with(runner, model, table, rows, input, donors));
    std::vector<double> means(encoder.outputs());
    for (std::size_t cell = 0; cell < answers.size(); ++cell)
      means[cell % means.size()] += answers[cell] / static_cast<double>(rows.size());
    effects.push_back({cells.text(donor), cells.is_categorical() ? NAN : cells.numbers[donor], means});
  }
  return effects;
}

}  // namespace hl
