// Predictions as CSV.
#include <array>
#include <charconv>
#include <ostream>

#include "hotloop/error.hpp"
#include "hotloop/table_model.hpp"
#include "hotloop/tensor_math.hpp"
#include "io/table_model/runner.hpp"

namespace hl {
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

void write_cell(std::ostream& out, const std::string& cell) {
  // Some spreadsheets split at semicolons or tabs.
  const bool quoted = cell.find_first_of(",\"\r\n;\t") != std::string::npos;
  out << (quoted ? "\"" : "") << (is_formula(cell) ? "'" : "");
  for (const char c : cell) out.put(c) << (c == '"' ? "\"" : "");
  out << (quoted ? "\"" : "");
}

void write_number(std::ostream& out, float number) {
  std::array<char, 32> digits{};
  std::to_chars(digits.data(), digits.data() + digits.size() - 1, number);
  out << digits.data();
}

}  // namespace

void write_predictions(std::ostream& out, const TableModel& model, const Table& table,
                       const PredictOptions& options, bool probabilities) {
  const Encoder& encoder = model.encoder();
  if (probabilities && encoder.target().task != Task::Classify)
    throw ValueError("--probabilities needs a model that classifies");
  const auto [outputs, spread] = io::Runner(model, options).run(table);
  const bool has_spread = model.members() > 1;
  const std::vector<std::string> predictions = encoder.decode(outputs);
  const std::size_t columns = probabilities ? encoder.target().classes.size() : 0;
  const std::vector<float> chances = probabilities ? softmax(outputs).to_vector() : std::vector<float>();

  out << (has_spread ? "prediction,spread" : "prediction");
  for (std::size_t i = 0; i < columns; ++i)
    write_cell(out << ',', "probability_" + encoder.target().classes[i]);
  out << '\n';
  for (std::size_t row = 0; row < predictions.size(); ++row) {
    write_cell(out, predictions[row]);
    if (has_spread) write_number(out << ',', spread.data<float>()[row]);
    for (std::size_t i = 0; i < columns; ++i) write_number(out << ',', chances[row * columns + i]);
    out << '\n';
  }
}

}  // namespace hl
