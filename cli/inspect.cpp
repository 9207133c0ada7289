#include <iostream>

#include "arguments.hpp"
#include "output.hpp"

namespace hl::cli {
namespace {

Json column_json(const Column& column) {
  Json entry{{"name", column.name()}, {"type", to_string(column.type())}, {"missing", column.missing()}};
  if (column.type() == ColumnType::Numeric) entry["mean"] = column.mean();
  if (column.type() == ColumnType::Categorical) entry["categories"] = column.categories();
  if (!column.problem().empty()) entry["problem"] = column.problem();
  return entry;
}

std::string values_of(const Column& column, std::int64_t rows) {
  if (column.missing() == rows) return "";
  if (column.type() == ColumnType::Numeric) return text("mean ", column.mean());
  std::string first;
  for (std::int64_t row = 0; first.empty() && row < rows; ++row) first = column.text(row);
  const std::string example = characters_in(first) > 40 ? "long text" : printable(first);
  if (column.type() == ColumnType::Date) return "such as " + example;
  return text(column.categories(), " different, such as ", example);
}

void print_columns(const Table& table) {
  std::vector<std::vector<std::string>> lines{{"index", "name", "type", "missing", "values"}};
  for (const Column& column : table.columns()) {
    lines.push_back({text(lines.size() - 1), printable(column.name()), to_string(column.type()),
                     text(column.missing()), values_of(column, table.rows())});
  }
  std::cout << table.rows() << " rows, " << lines.size() - 1 << " columns\n";
  print_aligned(lines);
}

}  // namespace

int inspect(const Arguments& arguments) {
  const Table table = read_table(arguments.data, arguments.reading);
  print_notes(table.notes());
  Json columns = Json::array();
  for (const Column& column : table.columns()) {
    if (!column.problem().empty()) print_notes({"warning: " + column.problem()});
    if (arguments.json) columns.push_back(column_json(column));
  }
  if (arguments.json) {
    print_json({{"rows", table.rows()}, {"columns", columns}, {"notes", table.notes()}});
  } else {
    print_columns(table);
  }
  return Success;
}

}  // namespace hl::cli
