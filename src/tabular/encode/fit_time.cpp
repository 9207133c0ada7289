// Keeps the columns that tell the time from wrecking the answers on later rows.
#include <algorithm>
#include <numbers>

#include "tabular/encode/encoder_data.hpp"
#include "tabular/read/date.hpp"

namespace hl::io {
namespace {

/// Whether one column is the other in another unit, as far as some hundreds of rows show.
bool is_linear_in(const ColumnData& numbers, const ColumnData& dates, Encoder::Rows rows) {
  std::vector<std::pair<double, double>> pairs;
  for (std::size_t i = 0; i < rows.size(); i += 1 + rows.size() / 512) {
    const double x = dates.numbers[rows[i]];
    const double y = numbers.numbers[rows[i]];
    if (is_tame(y) && !is_tame(x)) return false;
    if (is_tame(y)) pairs.emplace_back(x, y);
  }
  if (pairs.size() < 20) return false;
  double mean_x = 0.0;
  double mean_y = 0.0;
  for (const auto& [x, y] : pairs) {
    mean_x += (x - pairs[0].first) / static_cast<double>(pairs.size());
    mean_y += (y - pairs[0].second) / static_cast<double>(pairs.size());
  }
  double xx = 0.0;
  double xy = 0.0;
  double yy = 0.0;
  for (const auto& [x, y] : pairs) {
    const double dx = x - pairs[0].first - mean_x;
    const double dy = y - pairs[0].second - mean_y;
    xx += dx * dx;
    xy += dx * dy;
    yy += dy * dy;
  }
  return xy * xy > 0.99999 * xx * yy;
}

}  // namespace

const ColumnData* date_repeated_by(const ColumnData& column, std::span<const ColumnData* const> dates,
                                   Encoder::Rows rows) {
  if (column.format.type != ColumnType::Numeric || column.format.declared) return nullptr;
  const auto found =
      std::ranges::find_if(dates, [&](const ColumnData* own) { return is_linear_in(column, *own, rows); });
  return found == dates.end() ? nullptr : *found;
}

void hold_trend(ColumnFit& fit) {
  if (fit.features.empty() || fit.features[0].kind != Feature::Kind::Scaled) return;
  Feature& trend = fit.features[0];
  trend.low = std::max(trend.low, (fit.profile.low - trend.shift) * trend.scale);
  trend.high = std::min(trend.high, (fit.profile.high - trend.shift) * trend.scale);
}

void add_seasons(ColumnFit& dates, bool forecasts) {
  constexpr double kYear = 365.2425 * kSecondsPerDay;
  constexpr double kScale = 2 * std::numbers::pi / kYear;
  const auto is_yearly = [](const Feature& own) {
    return own.kind == Feature::Kind::Sine && own.scale < 2 * kScale;
  };
  const double years = (dates.profile.high - dates.profile.low) / kYear;
  if (years < 0.4) return;
  if (forecasts && years < 1) {
    // It stays as a constant, since later files are judged by its scale.
    dates.features[0].low = dates.features[0].high = 0.0;
    dates.note = "covers less than a year, so under --time the model learns its seasons and no trend";
  }
  if (std::ranges::any_of(dates.features, is_yearly)) return;
  const double start = std::floor(dates.profile.low / kYear) * kYear;
  for (const double shift : {start, start - kYear / 4}) {
    dates.features.insert(std::ranges::find(dates.features, Feature::Kind::Missing, &Feature::kind),
                          {.kind = Feature::Kind::Sine, .shift = shift, .scale = kScale});
  }
}

}  // namespace hl::io
