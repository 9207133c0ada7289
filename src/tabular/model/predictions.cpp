// Predictions as CSV, a block of rows at a time.
#include <array>
#include <charconv>
#include <ostream>

#include "hotloop/error.hpp"
#include "hotloop/tensor_math.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/model/runner.hpp"

namespace hl {
namespace io {
namespace {

bool is_formula(std::string_view cell) {
  if (cell.empty() || std::string_view("=+-@\t\r").find(cell[0]) == std::string_view::npos) return false;
  if (cell[0] != '+' && cell[0] != '-') return true;
  // A sign alone, or before digits, is a common label and is harmless.
  double number = 0.0;
  const char* end = cell.data() + cell.size();
  const bool has_digits = cell.size() > 1 && cell.find_first_of("0123456789.") == 1;
  return cell.size() > 1 && !(has_digits && std::from_chars(cell.data() + 1, end, number).ptr == end);
}

void append_cell(std::string& out, const std::string& cell) {
  // Some spreadsheets split at semicolons or tabs.
  const bool quoted = cell.find_first_of(",\"\r\n;\t") != std::string::npos;
  if (quoted) out += '"';
  if (is_formula(cell)) out += '\'';
  for (const char letter : cell) out.append(letter == '"' ? 2 : 1, letter);
  if (quoted) out += '"';
}

void append_number(std::string& out, float number) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

/// Writes one table after another under one header.
class PredictionWriter {
 public:
  PredictionWriter(const TableModel& model, const PredictOptions& options, bool probabilities, TextSink sink)
      : encoder_(model.encoder()),
        members_(model.members()),
        classes_(probabilities ? encoder_.target().classes.size() : 0),
        runner_(model, options),
        sink_(std::move(sink)),
        text_(members_ > 1 ? "prediction,spread" : "prediction") {
    if (probabilities && encoder_.target().task != Task::Classify)
      throw ValueError("--probabilities needs a model that classifies");
    for (std::size_t i = 0; i < classes_; ++i)
      append_cell(text_ += ',', "probability_" + encoder_.target().classes[i]);
    text_ += '\n';
  }

  void write(const Table& table) {
    const std::vector<std::int64_t> rows = all_rows(table);
    for (const Encoder::Rows block : blocks_of(rows, encoder_, members_))
      append_rows(runner_.run(encoder_.encode_inputs(table, block)));
    sink_(text_);
    text_.clear();
  }

 private:
  void append_rows(const Outputs& outputs) {
    constexpr std::size_t kStretch = std::size_t{1} << 18;
    const std::vector<std::string> predictions = encoder_.decode(outputs.values);
    const Tensor chances = classes_ > 0 ? softmax(outputs.values) : outputs.values;
    const float* chance = chances.data<float>();
    const float* spread = outputs.spread.data<float>();
    for (const std::string& prediction : predictions) {
      append_cell(text_, prediction);
      if (members_ > 1) append_number(text_ += ',', *spread++);
      for (std::size_t i = 0; i < classes_; ++i) append_number(text_ += ',', *chance++);
      text_ += '\n';
      if (text_.size() < kStretch) continue;
      sink_(text_);
      text_.clear();
    }
  }

  Encoder encoder_;
  std::int64_t members_;
  /// The number of columns of probabilities.
  std::size_t classes_;
  Runner runner_;
  TextSink sink_;
  /// Not yet written. The header waits here until the first rows are known to be sound.
  std::string text_;
};

}  // namespace
}  // namespace io

void write_predictions(std::ostream& out, const TableModel& model, const Table& table,
                       const PredictOptions& options, bool probabilities) {
  io::PredictionWriter(model, options, probabilities, [&](std::string_view text) {
    if (!(out << text).flush()) throw DataError("the predictions cannot be written");
  }).write(table);
}

void stream_predictions(const TextSink& sink, const TableModel& model, const std::filesystem::path& path,
                        const ReadOptions& reading, const PredictOptions& options, bool probabilities,
                        std::vector<std::string>& notes) {
  io::PredictionWriter writer(model, options, probabilities, sink);
  io::EncoderData::read_in_parts(
      model.encoder(), path, reading, [&](const Table& part) { writer.write(part); }, notes);
}

}  // namespace hl
