#include "tabular/read/schema.hpp"

#include <algorithm>

#include "formats/file.hpp"
#include "tabular/read/unicode.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

using Role = Schema::Role;

/// With its accents in either form.
std::int32_t find_name(const Dictionary& names, const std::string& name) {
  const std::int32_t code = names.find(name);
  return code != Dictionary::kAbsent ? code
                                     : std::max(names.find(composed(name)), names.find(decomposed(name)));
}

std::vector<std::size_t> match_by_position(const Schema& schema, std::size_t count,
                                           const std::filesystem::path& path) {
  const std::size_t all = schema.entries.size();
  const auto inputs =
      static_cast<std::size_t>(std::ranges::count(schema.entries, Role::Input, &Schema::Entry::role));
  const std::size_t others =
      all - static_cast<std::size_t>(std::ranges::count(schema.entries, Role::Target, &Schema::Entry::role));
  if (count != all && count != others && count != inputs) {
    throw file_error(path, text("has ", count,
                                " columns, which are matched by position for want of names; the "
                                "model takes ",
                                all, ", or ", others, " without the target"));
  }
  std::vector<std::size_t> positions;
  std::size_t next = 0;
  for (const Schema::Entry& entry : schema.entries) {
    const bool present =
        count == all || entry.role == Role::Input || (count == others && entry.role != Role::Target);
    positions.push_back(present ? next++ : kNoColumn);
  }
  return positions;
}

}  // namespace

bool matches_by_position(const Schema& schema, std::span<const std::string> names, Naming naming) {
  if (naming == Naming::Index) return true;
  if (naming == schema.naming) return false;
  Dictionary known;
  for (const std::string& name : names) known.add(name);
  std::size_t found = 0;
  std::size_t inputs = 0;
  for (const Schema::Entry& entry : schema.entries) {
    if (entry.role != Role::Input) continue;
    ++inputs;
    found += find_name(known, entry.name) == Dictionary::kAbsent ? 0 : 1;
  }
  // pandas names an array's columns by their indices. Names such as X_0 say nothing about a header's.
  return schema.naming == Naming::Index ? found < inputs || known.find("0") == Dictionary::kAbsent
                                        : found == 0;
}

std::vector<std::size_t> match_columns(const Schema& schema, std::span<const std::string> names,
                                       Naming naming, const std::filesystem::path& path) {
  if (matches_by_position(schema, names, naming)) return match_by_position(schema, names.size(), path);

  Dictionary known;
  for (const std::string& name : names) known.add(name);
  std::vector<std::size_t> positions;
  std::vector<std::string> absent;
  for (const Schema::Entry& entry : schema.entries) {
    const std::int32_t code = find_name(known, entry.name);
    const bool found = code != Dictionary::kAbsent;
    positions.push_back(found ? static_cast<std::size_t>(code) : kNoColumn);
    if (entry.role != Role::Input) continue;
    if (!found) absent.push_back(entry.name);
  }
  if (absent.empty()) return positions;
  throw file_error(path, text("lacks the column", absent.size() > 1 ? "s " : " ", quote_list(absent),
                              ", which the model needs; it has ", quote_list(names)));
}

std::vector<const Schema::Entry*> entries_of(const Schema* schema, std::span<const std::string> names,
                                             Naming naming, const std::filesystem::path& path) {
  std::vector<const Schema::Entry*> entries(names.size());
  if (schema == nullptr) return entries;
  const std::vector<std::size_t> positions = match_columns(*schema, names, naming, path);
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Schema::Entry& entry = schema->entries[i];
    if (positions[i] != kNoColumn && entry.role != Role::Unused) entries[positions[i]] = &entry;
  }
  return entries;
}

std::vector<std::optional<ColumnType>> declared_types(const ReadOptions& options,
                                                      std::span<const std::string> names) {
  std::vector<std::optional<ColumnType>> types(names.size());
  for (const std::string& column : options.categorical) {
    types[find_column(names, column, "--categorical")] = ColumnType::Categorical;
  }
  for (const std::string& column : options.numeric) {
    std::optional<ColumnType>& type = types[find_column(names, column, "--numeric")];
    if (type == ColumnType::Categorical)
      throw ValueError(quote(column) + " is both --numeric and --categorical");
    type = ColumnType::Numeric;
  }
  return types;
}

}  // namespace hl::io
