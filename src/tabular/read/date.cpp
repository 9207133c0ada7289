// The calendar is std::chrono's. The scanning is done here, since Howard Hinnant's date takes eight times the
// instructions for a cell whose format is known, and would have to try several.
#include "tabular/read/date.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>

#include "tabular/read/cell.hpp"

namespace hl::io {
namespace {

namespace chrono = std::chrono;

constexpr auto kMonths =
    std::to_array<std::string_view>({"january", "february", "march", "april", "may", "june", "july", "august",
                                     "september", "october", "november", "december"});

/// A run of digits, or a month's name.
struct Field {
  int value = 0;
  int digits = 0;
  bool is_name = false;

  [[nodiscard]] bool is_short() const { return digits == 1 || digits == 2; }
};

struct Scanner {
  std::string_view rest;

  bool take(std::string_view word) {
    if (!rest.starts_with(word)) return false;
    rest.remove_prefix(word.size());
    return true;
  }

  Field digits(int most) {
    Field field;
    for (; field.digits < most && !rest.empty() && is_digit(rest[0]); ++field.digits, rest.remove_prefix(1)) {
      field.value = field.value * 10 + (rest[0] - '0');
    }
    return field;
  }

  Field field() {
    if (rest.empty() || is_digit(rest[0])) return digits(4);
    std::size_t letters = 0;
    while (letters < rest.size() && (rest[letters] | 0x20) >= 'a' && (rest[letters] | 0x20) <= 'z') ++letters;
    if (letters < 3 || letters > 9) return {};
    const std::string word = lower_case(rest.substr(0, letters));
    for (int month = 0; month < 12; ++month) {
      if (!kMonths[month].starts_with(word)) continue;
      rest.remove_prefix(letters);
      return {.value = month + 1, .is_name = true};
    }
    return {};
  }

  char mark() {
    if (take(", ") || take(" ")) return ' ';
    if (take("-")) return '-';
    if (take("/")) return '/';
    return take(".") ? '.' : '\0';
  }
};

int full_year(int two_digits, int first_year) {
  return first_year + ((two_digits - first_year) % 100 + 100) % 100;
}

chrono::year_month_day calendar_day(double seconds) {
  return chrono::sys_days(chrono::days(static_cast<int>(std::floor(seconds / kSecondsPerDay))));
}

std::optional<Date> midnight(Field year, Field month, Field day, int first_year) {
  if ((year.digits != 2 && year.digits != 4) || !(month.is_short() || month.is_name) || !day.is_short())
    return {};
  if (year.digits == 2) year.value = full_year(year.value, first_year);
  const chrono::year_month_day date{chrono::year(year.value), chrono::month(month.value),
                                    chrono::day(day.value)};
  if (!date.ok()) return {};
  return Date{static_cast<double>(chrono::sys_days(date).time_since_epoch().count()) * kSecondsPerDay,
              year.value, year.digits == 2};
}

std::optional<Date> take_day(Scanner& in, DateOrder order, int first_year) {
  const Field a = in.field();
  const char mark = in.mark();
  if (mark == 0 || (a.digits == 0 && !a.is_name)) return {};
  const Field b = in.field();
  if (in.rest.empty() && mark == '-' && a.digits == 4 && b.digits == 2 && a.value >= 1900 && a.value < 2100) {
    std::optional<Date> date = midnight(a, b, {.value = 1, .digits = 1}, first_year);
    if (date) date->no_day = true;
    return date;
  }
  if (in.mark() != mark) return {};
  const Field c = in.field();

  if (a.is_name) return midnight(c, a, b, first_year);
  if (mark == ' ' && !b.is_name) return {};
  if (a.digits == 4) return midnight(a, b, c, first_year);
  if (b.is_name) return midnight(c, b, a, first_year);
  // 1.2.10 is a version.
  if (mark != '/' && c.digits == 2 && (a.digits != 2 || b.digits != 2)) return {};

  const std::optional<Date> day_first = midnight(c, b, a, first_year);
  const std::optional<Date> month_first = midnight(c, a, b, first_year);
  if (order != DateOrder::Auto) return order == DateOrder::DayFirst ? day_first : month_first;
  // Nobody who writes dates with points puts the month first.
  if (mark == '.' || !month_first || a.value == b.value) return day_first;
  return day_first ? std::nullopt : month_first;
}

/// Seconds ahead of UTC.
std::optional<int> take_zone(Scanner& in) {
  if (in.rest.empty() || in.take("Z") || in.take("UTC") || in.take("GMT")) return 0;
  const bool behind = in.take("-");
  if (!behind && !in.take("+")) return {};
  const Field hours = in.digits(2);
  in.take(":");
  const Field minutes = in.digits(2);
  if (hours.digits != 2 || hours.value > 14 || minutes.value > 59) return {};
  return (behind ? -60 : 60) * (hours.value * 60 + minutes.value);
}

std::optional<double> take_time(Scanner& in) {
  Field hours = in.digits(2);
  if (hours.digits == 0 || !in.take(":")) return {};
  const Field minutes = in.digits(2);
  double seconds = in.take(":") ? in.digits(2).value : 0;
  if (in.take(".") || in.take(",")) {
    const Field fraction = in.digits(9);
    seconds += fraction.value / std::pow(10.0, fraction.digits);
  }
  in.take(" ");
  const bool afternoon = in.take("PM") || in.take("pm");
  if (afternoon || in.take("AM") || in.take("am")) {
    if (hours.value > 12) return {};
    hours.value = hours.value % 12 + (afternoon ? 12 : 0);
    in.take(" ");
  }
  const std::optional<int> zone = take_zone(in);
  if (!zone || hours.value > 24 || minutes.digits != 2 || minutes.value > 59 || seconds >= 61) return {};
  return hours.value * 3600 + minutes.value * 60 - *zone + seconds;
}

}  // namespace

std::optional<Date> parse_date(std::string_view cell, DateOrder order, int first_year) {
  Scanner in{cell};
  std::optional<Date> day = take_day(in, order, first_year);
  if (!day || in.rest.empty()) return day;
  if (!in.take("T") && !in.take(" ") && !in.take(", ")) return {};
  const std::optional<double> time = take_time(in);
  if (!time || !in.rest.empty()) return {};
  day->seconds += *time;
  return day;
}

std::string format_date(double seconds) {
  const auto time = static_cast<int>(seconds - std::floor(seconds / kSecondsPerDay) * kSecondsPerDay);
  const chrono::year_month_day date = calendar_day(seconds);
  std::array<char, 64> out{};
  std::snprintf(out.data(), out.size(), "%04d-%02u-%02uT%02d:%02d:%02d", static_cast<int>(date.year()),
                static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), time / 3600,
                time / 60 % 60, time % 60);
  const std::string full = out.data();
  return time == 0 ? full.substr(0, full.find('T')) : full;
}

int year_of(double seconds) { return static_cast<int>(calendar_day(seconds).year()); }

void Years::add(const Date& date) {
  if (date.short_year) {
    short_.set(date.year % 100);
  } else {
    earliest_ = std::min(earliest_, date.year);
    latest_ = std::max(latest_, date.year);
  }
}

int Years::first_year() const {
  // Short years stay within these, or within the column's long ones.
  const int floor = std::min(1900, earliest_);
  const int ceiling = std::max(2039, latest_);
  int best = 0;
  int least_span = ceiling - floor + 1;
  for (int first = ceiling; first >= floor; --first) {
    int low = earliest_;
    int high = latest_;
    for (int digits = 0; digits < 100; ++digits) {
      if (!short_[digits]) continue;
      low = std::min(low, full_year(digits, first));
      high = std::max(high, full_year(digits, first));
    }
    if (high > ceiling || high - low >= least_span) continue;
    least_span = high - low;
    best = least_span < 100 ? low - (99 - least_span) / 2 : (short_.any() ? first : high - 99);
  }
  return std::clamp(best, 1, kLastFirstYear);
}

}  // namespace hl::io
