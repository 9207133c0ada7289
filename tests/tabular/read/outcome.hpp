// All that comes of reading a file, as text that two readings can be compared by.
#pragma once

#include <sstream>

#include "hotloop/error.hpp"
#include "tabular/read/source.hpp"

namespace hl::test {

/// For files of up to 8 MiB.
constexpr io::Pacing kOnePiece{std::size_t{8} << 20, 1};

/// That of a model with one input, for which blank lines are rows.
inline io::Schema lone_column() {
  io::Schema schema;
  schema.entries = {{"x", io::Schema::Role::Input, {}}, {"y", io::Schema::Role::Target, {}}};
  schema.naming = io::Naming::Header;
  return schema;
}

inline std::string outcome(const std::filesystem::path& path, io::Pacing pacing,
                           const ReadOptions& options = {}, const io::Schema* schema = nullptr) try {
  const io::TableData table = io::read_any(path, options, schema, pacing);
  std::ostringstream out;
  out.precision(17);
  out << table.rows << " rows\n";
  for (const std::string& note : table.notes) out << note << '\n';
  for (const io::ColumnData& column : table.columns) {
    out << column.name << ": " << to_string(column.format.type) << ", " << column.missing << " of "
        << column.rows << " missing. " << column.problem << '\n';
    for (std::int32_t code = 0; code < column.words.size(); ++code) out << column.words[code] << '|';
    out << '\n';
    for (std::int64_t row = 0; row < column.rows; ++row)
      out << (column.is_categorical() ? column.codes[row] : column.numbers[row]) << ' ';
    out << '\n';
  }
  return out.str();
} catch (const Error& error) {
  return error.what();
}

}  // namespace hl::test
