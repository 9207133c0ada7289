#include <algorithm>
#include <array>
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

std::size_t characters_in(const std::string& words) {
  return std::ranges::count_if(words, [](char byte) { return (byte & 0xC0) != 0x80; });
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
  using Line = std::array<std::string, 5>;
  std::vector<Line> lines{{"index", "name", "type", "missing", "values"}};
  for (const Column& column : table.columns()) {
    lines.push_back({text(lines.size() - 1), printable(column.name()), to_string(column.type()),
                     text(column.missing()), values_of(column, table.rows())});
  }
  std::array<std::size_t, 4> widths{};
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], characters_in(line[i]));
  }
  std::cout << table.rows() << " rows, " << lines.size() - 1 << " columns\n";
  for (const Line& line : lines) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      std::cout << line[i] << std::string(widths[i] + 2 - characters_in(line[i]), ' ');
    std::cout << line.back() << '\n';
  }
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
