#include "tabular/export/raw_columns.hpp"

#include <algorithm>

#include "tabular/encode/encoder_data.hpp"
#include "tabular/read/cell.hpp"
#include "tabular/read/date.hpp"

namespace hl::io {
namespace {

/// Every value that a cell with this spelling has, once the caller has parsed it.
void add_sentinels(std::string_view spelling, const Format& format,
                   std::set<RawColumns::Sentinel>& sentinels) {
  if (format.type == ColumnType::Date) {
    if (const std::optional<Date> date = parse_date(spelling, format.date_order, first_year_of(format)))
      sentinels.insert({true, date->seconds});
    return;
  }
  // As MissingSpellings::is_sentinel: with either decimal mark, and also as fp32 holds it.
  double value = 0.0;
  if (parse_plain_number(spelling, '.', value) || parse_plain_number(spelling, ',', value)) {
    sentinels.insert({{false, value}, {false, static_cast<float>(value)}});
  } else if (const std::optional<Number> number = parse_number(spelling, format.decimal)) {
    sentinels.insert({false, number->value});
  }
}

/// The cells behind each feature of one column, as reading and encoding a file would match them.
std::vector<std::vector<std::string>> spellings_of(std::span<const Feature> features,
                                                   const MissingSpellings& missing) {
  std::vector<std::vector<std::string>> spellings(features.size());
  Dictionary cells;
  for (std::size_t i = 0; i < features.size(); ++i) {
    if (features[i].kind == Feature::Kind::Missing) spellings[i] = missing.words();
    if (features[i].kind == Feature::Kind::Mean) continue;
    cells.add(features[i].category);
    for (const std::string& other : other_spellings(features[i].category)) cells.add(other);
  }
  const std::vector<std::int32_t> matches = match_features(cells, features);
  for (std::int32_t code = 0; code < cells.size(); ++code) {
    if (!missing.among_categories(cells[code])) spellings[matches[code]].emplace_back(cells[code]);
  }
  return spellings;
}

void add_mean_cells(const Feature& feature, const MissingSpellings& missing,
                    std::vector<std::string>& spellings, std::vector<double>& values) {
  Dictionary cells;
  for (const std::string& category : feature.categories) {
    cells.add(category);
    for (const std::string& other : other_spellings(category)) cells.add(other);
  }
  const std::vector<std::int32_t> places = match_means(cells, feature);
  for (std::int32_t code = 0; code < cells.size(); ++code) {
    if (missing.among_categories(cells[code])) continue;
    spellings.emplace_back(cells[code]);
    values.push_back(feature.means[places[code]]);
  }
}

}  // namespace

RawColumns::RawColumns(const Encoder& encoder) {
  const EncoderData& data = EncoderData::of(encoder);
  const MissingSpellings missing(data.schema.options);
  for (const auto& [name, role, format] : data.schema.entries) {
    if (role != Schema::Role::Input) continue;
    const std::span features = data.features_of(place.size());
    is_category.push_back(format.type == ColumnType::Categorical);
    std::vector<std::string>& names = is_category.back() ? categories : numbers;
    place.push_back(std::ssize(names));
    names.push_back(name);
    if (is_category.back()) {
      std::ranges::move(spellings_of(features, missing), std::back_inserter(spellings));
      continue;
    }
    spellings.resize(spellings.size() + features.size());
    is_date.push_back(format.type == ColumnType::Date);
    if (is_date.back()) dates.push_back(name);
    if (is_date.back()) first_years[name] = first_year_of(format);
    // Without an order of its own, a column can be ambiguous only with points, which put the day first.
    if (is_date.back() && format.date_order != DateOrder::MonthFirst) day_first.push_back(name);
    for (const std::string& spelling : data.schema.options.missing)
      add_sentinels(trim(spelling), format, sentinels);
  }
  for (const Feature& feature : data.features) {
    std::vector<std::string>& cells = spellings[values.size()];
    values.emplace_back(cells.size(), 1.0);
    if (feature.kind == Feature::Kind::Mean) add_mean_cells(feature, missing, cells, values.back());
  }
}

}  // namespace hl::io
