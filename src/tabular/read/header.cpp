// Whether the first row names the columns.
#include <algorithm>
#include <cmath>

#include "tabular/read/layout.hpp"

namespace hl::io {
namespace {

struct Evidence {
  /// Columns of numbers or dates, by what their first cell is.
  int word_above_values = 0;
  int value_above_values = 0;
  /// Columns of words, by whether their first cell comes again.
  int recurring = 0;
  int unique = 0;
  /// Some column of numbers has fractions.
  bool fractions = false;
};

void weigh_column(const Source& source, std::span<const SampleRow> rows, std::size_t column,
                  Evidence& evidence) {
  const std::string& first = rows[0].cells[column];
  const Look look = source.missing.look(first);
  int values = 0;
  int words = 0;
  bool recurs = false;
  for (const SampleRow& row : rows.subspan(1)) {
    if (column >= row.cells.size()) continue;
    const std::string& cell = row.cells[column];
    const Look below = source.missing.look(cell);
    recurs |= cell == first;
    words += below == Look::Word ? 1 : 0;
    values += below == Look::Number || below == Look::Date ? 1 : 0;
    evidence.fractions |= below == Look::Number && cell.find_first_of(".,") != std::string::npos;
  }
  if (look == Look::Missing) return;
  if (look != Look::Word) {
    evidence.value_above_values += values > 0 || words == 0 ? 1 : 0;
  } else if (values > words && !(recurs && words > 1)) {
    ++evidence.word_above_values;
  } else {
    ++(recurs ? evidence.recurring : evidence.unique);
  }
}

Evidence weigh(const Source& source, std::span<const SampleRow> rows) {
  Evidence evidence;
  for (std::size_t column = 0; column < rows[0].cells.size(); ++column)
    weigh_column(source, rows, column, evidence);
  return evidence;
}

/// Whether a row's numbers run 0, 1, 2, ..., as pandas names columns, or 1, 2, 3, ... after a word, or are
/// successive years.
bool counts_up(const SampleRow& row, std::size_t least) {
  std::vector<double> numbers;
  for (const std::string& cell : row.cells) {
    double value = 0.0;
    if (!parse_plain_number(cell, '.', value)) continue;
    if (!std::ranges::all_of(cell, is_digit) || (!numbers.empty() && value != numbers.back() + 1))
      return false;
    numbers.push_back(value);
  }
  if (numbers.size() < 2) return false;
  const bool after_word = numbers[0] == 1 && numbers.size() > 2 && !parse_number(row.cells[0], '.');
  return after_word || (numbers[0] == 0 && numbers.size() >= least) ||
         (numbers[0] >= 1900 && numbers[0] < 2100);
}

bool names_models_inputs(const Schema& schema, const SampleRow& row) {
  if (schema.naming == Naming::Index) return false;
  Dictionary cells;
  for (const std::string& cell : row.cells) cells.add(lower_case(cell));
  int inputs = 0;
  int found = 0;
  int words = 0;
  for (const Schema::Entry& entry : schema.entries) {
    if (entry.role != Schema::Role::Input) continue;
    ++inputs;
    if (cells.find(lower_case(entry.name)) == Dictionary::kAbsent) continue;
    ++found;
    words += parse_number(entry.name, '.') ? 0 : 1;
  }
  return found == inputs || 2 * words >= inputs;
}

}  // namespace

HeaderVerdict judge_header(const Source& source, std::span<const SampleRow> rows) {
  if (source.schema != nullptr && names_models_inputs(*source.schema, rows[0])) return HeaderVerdict::Header;
  // What pandas writes for an array of two columns, above its index.
  if (rows.size() > 1 && rows[0].cells == std::vector<std::string>{"", "0", "1"} && rows[1].cells[0] == "0")
    return HeaderVerdict::Header;

  const Evidence evidence = weigh(source, rows);
  const bool numbered = evidence.recurring == 0 && rows.size() > 1 && !counts_up(rows[1], 2) &&
                        counts_up(rows[0], evidence.word_above_values > 0 ? 2 : 3);

  if (evidence.word_above_values > 0) {
    const bool outweighs = evidence.word_above_values > evidence.value_above_values + evidence.recurring;
    return outweighs || numbered ? HeaderVerdict::Header : HeaderVerdict::Unclear;
  }
  if (numbered) return evidence.fractions ? HeaderVerdict::Header : HeaderVerdict::Unclear;
  if (evidence.value_above_values > 0) return HeaderVerdict::Data;
  // Only words are left. For a model, a header would have shown itself by its names.
  if (source.schema != nullptr || evidence.recurring >= evidence.unique) return HeaderVerdict::Data;
  return evidence.recurring == 0 ? HeaderVerdict::LikelyHeader : HeaderVerdict::Unclear;
}

bool is_unlike_data(const Source& source, std::span<const SampleRow> rows) {
  // Data may well run 0, 1, 2, but hardly this far.
  constexpr std::size_t kLongCount = 4;
  const Evidence evidence = weigh(source, rows);
  const bool is_long_count = rows[0].cells.size() >= kLongCount && counts_up(rows[0], kLongCount - 1);
  return evidence.word_above_values > 0 || (is_long_count && evidence.fractions);
}

}  // namespace hl::io
