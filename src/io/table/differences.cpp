#include "io/table/differences.hpp"

#include <algorithm>

#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// A respelling, such as TRUE for True, would otherwise pass for a new category.
void note_unknown_categories(const ColumnData& column, std::span<const Feature> features, TableData& table) {
  std::vector<bool> known(column.words.size());
  for (const Feature& feature : features) {
    const std::int32_t code = column.words.find(feature.category);
    if (feature.kind == Feature::Kind::Equals && code != Dictionary::kAbsent) known[code] = true;
  }
  const auto is_unknown = [&](std::int32_t code) { return code != Dictionary::kAbsent && !known[code]; };
  const auto first = std::ranges::find_if(column.codes, is_unknown);
  if (first == column.codes.end()) return;
  table.notes.push_back(text("Column ", quote(column.name),
                             " has categories that the model does not know in ",
                             std::ranges::count_if(column.codes, is_unknown), " of ", table.rows,
                             " rows, such as ", quote(column.words[*first]), "."));
}

}  // namespace

void note_differences(const Schema& schema, std::span<const Feature> features, TableData& table) {
  const std::vector<std::string> names = table.names();
  const std::vector<std::size_t> positions = match_columns(schema, names, table.naming, table.path);
  std::vector<std::string> taken_as(names.size());
  int input = 0;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Schema::Entry& entry = schema.entries[i];
    if (positions[i] == kNoColumn) continue;
    taken_as[positions[i]] = entry.name;
    if (entry.role == Schema::Role::Unused) continue;
    const ColumnData& column = table.columns[positions[i]];
    if (entry.role == Schema::Role::Input) {
      const auto own = std::ranges::equal_range(features, input++, {}, &Feature::column);
      if (column.is_categorical()) note_unknown_categories(column, own, table);
    }
    if (!column.is_categorical() && column.missing < table.rows &&
        (entry.format.unit == '%') != (column.format.unit == '%')) {
      table.notes.push_back(
          text("Column ", quote(column.name),
               " has a % sign in only one of this file and the training file; 12% is read as 12, not 0.12."));
    }
  }
  if (matches_by_position(schema, names, table.naming) && taken_as != names) {
    table.notes.push_back(
        text("Columns were matched by position, as the training file's ", quote_list(taken_as), "."));
  }
}

}  // namespace hl::io
