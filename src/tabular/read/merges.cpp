#include "tabular/read/merges.hpp"

#include <algorithm>
#include <map>

#include "tabular/read/cell.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// As in 007, or in 1.1 beside 1.10. Plain counts are not among a column's spellings, so 7 cannot be looked
/// for.
std::string merged_numbers(const ColumnData& column) {
  const std::string advice = "; if these are labels or codes, pass --categorical";
  std::map<double, std::string_view> by_value;
  for (std::int32_t code = 0; code < column.words.size(); ++code) {
    const std::string_view word = column.words[code];
    if (word.size() > 1 && word[0] == '0' && is_digit(word[1]))
      return text("has leading zeros, as in ", quote(word), ", which were dropped", advice);
    const std::string_view first = by_value.try_emplace(column.spelled[code], word).first->second;
    if (first != word && column.spelled[code] != 0 && std::ranges::count(other_spellings(first), word) == 0)
      return text("has ", quote(first), " and ", quote(word), ", which were read as one number", advice);
  }
  return "";
}

}  // namespace

void find_merges(TableData& table) {
  ColumnNotes notes;
  for (ColumnData& column : table.columns) {
    if (!column.is_categorical()) {
      if (!column.format.declared) notes.add(column.name, merged_numbers(column));
      continue;
    }
    column.respellings = find_respellings(column.words);
    if (column.respellings.empty()) continue;
    const auto [word, usual] = column.respellings[0];
    notes.add(column.name, text("spells a category in several ways, such as ", quote(column.words[usual]),
                                " and ", quote(column.words[word]), ", which count as one"));
  }
  notes.append_to(table.notes);
}

std::string doubtful_missing(std::int64_t count, const std::string& example, bool among_categories) {
  return text("has ", count, count == 1 ? " cell" : " cells", " such as ", quote(example),
              " that counted as missing",
              among_categories ? "; if that is a category, pass --not-missing " + quote(example) : "");
}

}  // namespace hl::io
