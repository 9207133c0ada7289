#include "io/export/raw_columns.hpp"

#include "io/model/json.hpp"
#include "io/table/cell.hpp"
#include "io/table/date.hpp"

namespace hl::io {
namespace {

/// Every value that a cell with this spelling has, once the caller has parsed it.
void add_sentinels(std::string_view spelling, const Json& column, std::set<RawColumns::Sentinel>& sentinels) {
  if (column["type"] == "date") {
    const DateOrder order = parse_date_order(column["date_order"].get<std::string>());
    if (const std::optional<double> date = parse_date(spelling, order)) sentinels.insert({true, *date});
    return;
  }
  // As MissingSpellings::is_sentinel: with either decimal mark, and also as fp32 holds it.
  double value = 0.0;
  if (parse_plain_number(spelling, '.', value) || parse_plain_number(spelling, ',', value)) {
    sentinels.insert({{false, value}, {false, static_cast<float>(value)}});
  } else if (const std::optional<Number> number =
                 parse_number(spelling, column["decimal"].get<std::string>()[0])) {
    sentinels.insert({false, number->value});
  }
}

}  // namespace

RawColumns::RawColumns(const Encoder& encoder) {
  const std::vector<std::string> missing = encoder.training_options().missing;
  const Json stored = parse_json(encoder.to_json());  // Only this has the columns' formats.
  for (const Json& column : stored["columns"]) {
    if (column["role"] != "input") continue;
    const InputColumn& own = encoder.columns()[place.size()];
    is_category.push_back(own.type == ColumnType::Categorical);
    std::vector<std::string>& names = is_category.back() ? categories : numbers;
    place.push_back(std::ssize(names));
    names.push_back(own.name);
    if (is_category.back()) continue;

    is_date.push_back(own.type == ColumnType::Date);
    if (is_date.back()) dates.push_back(own.name);
    if (is_date.back() && column["date_order"] == "dmy") day_first.push_back(own.name);
    for (const std::string& spelling : missing) add_sentinels(trim(spelling), column, sentinels);
  }
}

}  // namespace hl::io
