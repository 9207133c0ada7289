#include "io/table/date.hpp"

#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>

#include "io/table/cell.hpp"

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

std::optional<double> midnight(Field year, Field month, Field day) {
  if ((year.digits != 2 && year.digits != 4) || !(month.is_short() || month.is_name) || !day.is_short())
    return {};
  if (year.digits == 2) year.value += year.value < 69 ? 2000 : 1900;  // As POSIX has it.
  const chrono::year_month_day date{chrono::year(year.value), chrono::month(month.value),
                                    chrono::day(day.value)};
  if (!date.ok()) return {};
  return static_cast<double>(chrono::sys_days(date).time_since_epoch().count()) * kSecondsPerDay;
}

std::optional<double> take_day(Scanner& in, DateOrder order) {
  const Field a = in.field();
  const char mark = in.mark();
  if (mark == 0 || (a.digits == 0 && !a.is_name)) return {};
  const Field b = in.field();
  if (in.rest.empty() && mark == '-' && a.digits == 4 && b.digits == 2 && a.value >= 1900 && a.value < 2100) {
    return midnight(a, b, {.value = 1, .digits = 1});
  }
  if (in.mark() != mark) return {};
  const Field c = in.field();

  if (a.is_name) return midnight(c, a, b);
  if (mark == ' ' && !b.is_name) return {};
  if (a.digits == 4) return midnight(a, b, c);
  if (b.is_name) return midnight(c, b, a);
  // 1.2.10 is a version.
  if (mark != '/' && c.digits == 2 && (a.digits != 2 || b.digits != 2)) return {};

  const std::optional<double> day_first = midnight(c, b, a);
  const std::optional<double> month_first = midnight(c, a, b);
  if (order != DateOrder::Auto) return order == DateOrder::DayFirst ? day_first : month_first;
  // Nobody who writes dates with points puts the month first.
  if (mark == '.' || !month_first || day_first == month_first) return day_first;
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

std::optional<double> parse_date(std::string_view cell, DateOrder order) {
  Scanner in{cell};
  const std::optional<double> day = take_day(in, order);
  if (!day || in.rest.empty()) return day;
  if (!in.take("T") && !in.take(" ") && !in.take(", ")) return {};
  const std::optional<double> time = take_time(in);
  if (!time || !in.rest.empty()) return {};
  return *day + *time;
}

std::string format_date(double seconds) {
  const auto days = static_cast<int>(std::floor(seconds / kSecondsPerDay));
  const auto time = static_cast<int>(seconds - days * kSecondsPerDay);
  const chrono::year_month_day date{chrono::sys_days(chrono::days(days))};
  std::array<char, 64> out{};
  std::snprintf(out.data(), out.size(), "%04d-%02u-%02uT%02d:%02d:%02d", static_cast<int>(date.year()),
                static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), time / 3600,
                time / 60 % 60, time % 60);
  const std::string full = out.data();
  return time == 0 ? full.substr(0, full.find('T')) : full;
}

}  // namespace hl::io
