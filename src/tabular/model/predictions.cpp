// Predictions as CSV, a block of rows at a time.
#include <array>
#include <charconv>
#include <ostream>

#include "hotloop/error.hpp"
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
  PredictionWriter(const TableModel& model, const PredictOptions& options, bool probabilities,
                   double interval, TextSink sink)
      : model_(model),
        encoder_(model.encoder()),
        targets_(encoder_.targets()),
        members_(model.members()),
        classes_(probabilities ? encoder_.target().classes.size() : 0),
        margins_(interval == 0 ? std::vector<double>() : model.margins(interval)),
        runner_(model, options),
        sink_(std::move(sink)) {
    std::vector<std::string> headings{"prediction"};
    if (members_ > 1) headings.emplace_back("spread");
    if (!margins_.empty()) headings.insert(headings.end(), {"lower", "upper"});
    for (const TargetColumn& target : targets_) {
      for (const std::string& heading : headings) {
        if (!text_.empty()) text_ += ',';
        append_cell(text_, targets_.size() > 1 ? heading + "_" + target.name : heading);
      }
    }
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
    const std::vector<double> values =
        classes_ > 0 || !margins_.empty() ? values_of(model_, outputs.values) : std::vector<double>();
    const float* spread = outputs.spread.data<float>();
    for (std::size_t cell = 0; cell < predictions.size(); ++cell) {
      const std::size_t target = cell % targets_.size();
      append_cell(text_, predictions[cell]);
      if (members_ > 1) append_number(text_ += ',', spread[cell]);
      if (!margins_.empty()) {
        for (const double side : {-1.0, 1.0})
          (text_ += ',') += format_amount(values[cell] + side * margins_[target], targets_[target]);
      }
      for (std::size_t i = 0; i < classes_; ++i)
        append_number(text_ += ',', static_cast<float>(values[cell * classes_ + i]));
      text_ += target + 1 < targets_.size() ? ',' : '\n';
      if (text_.size() < kStretch) continue;
      sink_(text_);
      text_.clear();
    }
  }

  TableModel model_;
  Encoder encoder_;
  std::vector<TargetColumn> targets_;
  std::int64_t members_;
  /// The number of columns of probabilities.
  std::size_t classes_;
  /// Empty without intervals.
  std::vector<double> margins_;
  Runner runner_;
  TextSink sink_;
  /// Not yet written. The header waits here until the first rows are known to be sound.
  std::string text_;
};

}  // namespace
}  // namespace io

void write_predictions(std::ostream& out, const TableModel& model, const Table& table,
                       const PredictOptions& options, bool probabilities, double interval) {
  io::PredictionWriter(model, options, probabilities, interval, [&](std::string_view text) {
    if (!(out << text).flush()) throw DataError("the predictions cannot be written");
  }).write(table);
}

void stream_predictions(const TextSink& sink, const TableModel& model, const std::filesystem::path& path,
                        const ReadOptions& reading, const PredictOptions& options, bool probabilities,
                        std::vector<std::string>& notes, double interval) {
  io::PredictionWriter writer(model, options, probabilities, interval, sink);
  io::EncoderData::read_in_parts(
      model.encoder(), path, reading, [&](const Table& part) { writer.write(part); }, notes);
  if (probabilities && model.calibration().rows == 0)
    notes.emplace_back("This model's probabilities are not calibrated on held-out rows.");
}

}  // namespace hl
