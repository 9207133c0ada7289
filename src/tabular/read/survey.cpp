#include "tabular/read/survey.hpp"

#include <algorithm>

#include "tensor/text.hpp"

namespace hl::io {
namespace {

void record(Dispute& dispute, bool first, bool second, bool differ, std::string_view cell,
            std::int64_t line) {
  if (first != second) {
    ++(first ? dispute.first : dispute.second);
  } else if (differ && dispute.line == 0) {
    dispute.example = cell;
    dispute.line = line;
  }
}

/// Whether words among numbers or dates are categories, rather than faults in a numeric column.
bool words_are_categories(const Tally& tally) {
  const std::int64_t values = std::max(tally.numbers, tally.dates);
  if (values == 0) return true;
  // However often "unknown" comes, it does not make measurements into categories.
  const bool measurements = tally.number_variety.count() == Variety::kMany || tally.dates > tally.numbers;
  if (measurements && tally.word_variety.count() <= 3) return false;
  if (tally.words > values) return true;
  // Levels such as 1, 2, 3+, or codes of which some happen to be all digits.
  const bool levels = !measurements && tally.number_variety.count() <= 10 && tally.words >= 5;
  const bool codes = tally.word_variety.count() == Variety::kMany;
  return (levels && tally.words * 20 >= values) || (codes && tally.words * 5 >= values);
}

ColumnType infer_type(const Tally& tally) {
  const bool no_values = tally.numbers + tally.dates == 0;
  if ((tally.words > 0 || (no_values && tally.doubtful > 0)) && words_are_categories(tally))
    return ColumnType::Categorical;
  return tally.dates > tally.numbers ? ColumnType::Date : ColumnType::Numeric;
}

void plan_numbers(const Tally& tally, const Customs& customs, const ReadOptions& options,
                  const Format* trained, Plan& plan) {
  const Dispute& dispute = tally.decimal;
  std::optional<char> decimal = options.decimal;
  if (!decimal && dispute.first + dispute.second > 0) decimal = dispute.first >= dispute.second ? '.' : ',';
  const bool shown = decimal.has_value();
  if (!decimal) decimal = customs.decimal;
  if (!decimal && trained != nullptr &&
      (dispute.line == 0 || trained->grouped || (trained->decimal == ',' && tally.grouped_if_point))) {
    decimal = trained->decimal;
  }
  // 1.234 is taken at its word, but 1,234 is as often one thing as the other.
  if (!decimal && tally.grouped_if_point && dispute.line != 0) {
    plan.problem = text(
        "has ", quote(dispute.example), " on line ", dispute.line,
        ", and nothing shows whether a comma marks decimals or thousands; pass --decimal , or --decimal .");
  }
  plan.format.decimal = decimal.value_or('.');
  plan.format.grouped = plan.format.decimal == '.' ? tally.grouped_if_point : tally.grouped_if_comma;
  plan.format.unit = trained != nullptr && trained->unit != 0 && tally.unit != 0 ? trained->unit : tally.unit;
  if (dispute.line == 0 || !plan.problem.empty() || options.decimal) return;

  const std::string example = "has " + quote(dispute.example);
  if (!decimal && tally.grouped_if_comma) {
    plan.notes.push_back(example +
                         ", which was read as a fraction; if the point groups thousands, pass --decimal ,");
  } else if (!shown && plan.format.grouped) {
    plan.notes.push_back(example + ", whose mark was taken to group thousands; if not, pass --decimal");
  } else if (trained != nullptr && trained->decimal != plan.format.decimal) {
    plan.notes.push_back(example +
                         ", which was read with this file's decimal mark, and not with the training "
                         "file's; if that is wrong, pass --decimal");
  }
}

/// Says whether the order is a guess, or differs from the model's.
bool plan_date_order(const Dispute& dispute, const Customs& customs, const Format* trained, Plan& plan) {
  DateOrder& order = plan.format.date_order;
  const bool shown = dispute.first + dispute.second > 0;
  if (shown) order = dispute.first >= dispute.second ? DateOrder::DayFirst : DateOrder::MonthFirst;
  const DateOrder known = trained != nullptr ? trained->date_order : DateOrder::Auto;
  if (order == DateOrder::Auto && dispute.line != 0) order = customs.date_order;
  if (order == DateOrder::Auto) order = known;
  if (dispute.line == 0) return false;
  if (order == DateOrder::Auto && !parse_date(dispute.example, order)) {
    plan.problem = text("has ", quote(dispute.example), " on line ", dispute.line,
                        ", and nothing shows whether the day or the month comes first; pass --date-order dmy "
                        "or --date-order mdy");
  }
  return known == DateOrder::Auto ? !shown : order != known;
}

void plan_dates(const Tally& tally, const Customs& customs, const ReadOptions& options, const Format* trained,
                Plan& plan) {
  Format& format = plan.format;
  if (options.first_year) {
    format.first_year = *options.first_year;
  } else if (!tally.short_year.empty() && trained != nullptr) {
    format.first_year = first_year_of(*trained);
  } else if (!tally.short_year.empty()) {
    format.first_year = tally.years.first_year();
  }
  const auto note_reading = [&](const std::string& cell, const std::string& advice) {
    if (const std::optional<Date> date = parse_date(cell, format.date_order, format.first_year))
      plan.notes.push_back(
          text("has ", quote(cell), ", which was read as ", format_date(date->seconds), advice));
  };
  format.date_order = options.date_order;
  if (format.date_order == DateOrder::Auto && plan_date_order(tally.order, customs, trained, plan))
    note_reading(tally.order.example,
                 "; if the day and the month are the other way round, pass --date-order");
  if (!options.first_year && !tally.short_year.empty()) {
    plan.notes.push_back(text("has dates such as ", quote(tally.short_year),
                              ", which were taken to end in a year from ", format.first_year, " to ",
                              format.first_year + 99, "; for other years, pass --first-year"));
  }
  plan.months = !tally.no_day.empty();
  note_reading(tally.no_day, "; if it is no month, pass --categorical");
}

}  // namespace

void Variety::add(std::string_view cell) {
  if (hashes_.size() == kMany) return;
  const std::size_t hash = std::hash<std::string_view>{}(cell);
  if (std::ranges::find(hashes_, hash) == hashes_.end()) hashes_.push_back(hash);
}

void Tally::add(std::string_view cell, std::int64_t line, const MissingSpellings& missing) {
  filled += cell.empty() ? 0 : 1;
  if (missing.among_numbers(cell)) {
    doubtful += missing.among_categories(cell) ? 0 : 1;
    return;
  }
  const std::optional<Number> point = parse_number(cell, '.');
  const std::optional<Number> comma = parse_number(cell, ',');
  if (point || comma) {
    ++numbers;
    number_variety.add(cell);
    const Number none;
    const Number& a = point ? *point : none;
    const Number& b = comma ? *comma : none;
    record(decimal, point.has_value(), comma.has_value(), a.value != b.value, cell, line);
    grouped_if_point |= a.grouped;
    grouped_if_comma |= b.grouped;
    if (unit == 0) unit = std::max(a.unit, b.unit);
    return;
  }
  const std::optional<Date> day_first = parse_date(cell, DateOrder::DayFirst);
  const std::optional<Date> month_first = parse_date(cell, DateOrder::MonthFirst);
  if (const std::optional<Date>& date = day_first ? day_first : month_first) {
    ++dates;
    record(order, day_first.has_value(), month_first.has_value(),
           month_first && date->seconds != month_first->seconds, cell, line);
    years.add(*date);
    if (date->short_year && short_year.empty()) short_year = cell;
    if (date->no_day && no_day.empty()) no_day = cell;
    return;
  }
  ++words;
  word_variety.add(cell);
}

Customs find_customs(std::span<const Tally> tallies) {
  Dispute decimal;
  Dispute order;
  for (const Tally& tally : tallies) {
    if (infer_type(tally) == ColumnType::Categorical) continue;
    decimal.first += tally.decimal.first;
    decimal.second += tally.decimal.second;
    order.first += tally.order.first;
    order.second += tally.order.second;
  }
  Customs customs;
  if ((decimal.first > 0) != (decimal.second > 0)) customs.decimal = decimal.first > 0 ? '.' : ',';
  if ((order.first > 0) != (order.second > 0)) {
    customs.date_order = order.first > 0 ? DateOrder::DayFirst : DateOrder::MonthFirst;
  }
  return customs;
}

Plan plan_column(const Tally& tally, const Customs& customs, const ReadOptions& options,
                 std::optional<ColumnType> declared, const Format* trained) {
  Plan plan;
  plan.trained = trained != nullptr;
  plan.format.type = declared.value_or(trained != nullptr ? trained->type : infer_type(tally));
  plan.format.declared = declared || (trained != nullptr && trained->declared);
  if (plan.format.type == ColumnType::Numeric) {
    plan_numbers(tally, customs, options, trained, plan);
  } else if (plan.format.type == ColumnType::Date) {
    plan_dates(tally, customs, options, trained, plan);
  } else if (!declared && trained == nullptr && tally.numbers + tally.dates > 0) {
    plan.notes.emplace_back(
        "mixes words with numbers or dates, and was read as categories; to make the words missing, pass "
        "--numeric");
  }
  return plan;
}

}  // namespace hl::io
