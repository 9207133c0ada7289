// Features of a column of numbers or dates.
#include <algorithm>
#include <numbers>
#include <queue>
#include <set>

#include "tabular/encode/encoder_data.hpp"
#include "tabular/encode/guide.hpp"
#include "tabular/read/date.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

using Kind = Feature::Kind;

/// What some steps of arithmetic leave, relative to the numbers in them.
constexpr double kDoubleNoise = 0x1p-50;
constexpr double kFloatNoise = 0x1p-21;

/// Whether two numbers differ by no more than arithmetic in double, or a trip through fp32, would make them.
bool differ_by_rounding(double low, double high) {
  const auto is_rounded = [](double exact, double other) {
    return static_cast<float>(exact) == other && exact != std::floor(exact);
  };
  return high - low <= kDoubleNoise * std::max(-low, high) || is_rounded(low, high) || is_rounded(high, low);
}

/// A place below `count`. The golden ratio spreads the picks evenly without falling in step with any period
/// of the rows.
std::size_t spread_pick(std::uint64_t number, std::size_t count) {
  const double place = static_cast<double>(number * 0x9E3779B97F4A7C15 >> 11) * 0x1p-53;
  return static_cast<std::size_t>(place * static_cast<double>(count - 1));
}

std::vector<double> sorted_sample(const std::vector<double>& values, std::size_t most) {
  std::vector<double> sample;
  if (values.size() <= most) {
    sample = values;
  } else {
    for (std::uint64_t i = 0; i < most; ++i) sample.push_back(values[spread_pick(i, values.size())]);
  }
  std::ranges::sort(sample);
  return sample;
}

/// Removes values so far from the middle 98 % that they would squeeze all others into one point.
void remove_wild(std::vector<double>& values, std::vector<double>& sample) {
  constexpr double kReach = 5.0;
  if (sample.size() < 10) return;
  const std::size_t tail = std::max<std::size_t>(1, sample.size() / 100);
  const double low = sample[tail];
  const double high = sample[sample.size() - 1 - tail];
  // In a sparse column, the rare values are all there is. What is left of zero after a subtraction is zero
  // too.
  const bool all_zero =
      std::max(-low, high) <= std::min(1e-12, kDoubleNoise * std::max(-sample[0], sample.back()));
  if (all_zero || differ_by_rounding(low, high)) return;
  const auto wild = [&](double x) {
    return x < low - kReach * (high - low) || x > high + kReach * (high - low);
  };
  std::erase_if(values, wild);
  std::erase_if(sample, wild);
}

/// Also sets the profile's range, in the same pass.
std::optional<Feature> standardize(const std::vector<double>& values, Profile& profile) {
  if (values.empty()) return std::nullopt;
  const auto count = static_cast<double>(values.size());
  double sum = 0.0;
  double low = values[0];
  double high = low;
  for (const double x : values) {
    sum += x - values[0];
    low = std::min(low, x);
    high = std::max(high, x);
  }
  profile.low = low;
  profile.high = high;
  if (differ_by_rounding(low, high)) return std::nullopt;
  const double mean = values[0] + sum / count;
  double squares = 0.0;
  for (const double x : values) squares += (x - mean) * (x - mean);
  if (squares / count == 0) return std::nullopt;
  return Feature{.shift = mean, .scale = 1 / std::sqrt(squares / count), .low = -kClamp, .high = kClamp};
}

std::vector<double> quantile_edges(const std::vector<double>& sample, std::size_t bins,
                                   const Feature& standard) {
  // A value that fills many bins, such as a usual zero, counts for one, which leaves the rest to the others.
  const std::size_t most = std::max<std::size_t>(1, sample.size() / bins);
  std::vector<double> thinned;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    if (i < most || sample[i] != sample[i - most]) thinned.push_back(sample[i]);
  }
  // A bin as narrow as rounding error would tell apart the ways in which one value was computed or stored.
  // Timestamps and coordinates are finer than fp32 throughout, and keep their bins.
  const double least_width = kDoubleNoise * std::max(-sample[0], sample.back());
  const auto is_wide = [&](double low, double high) {
    const double float_noise = std::min(kFloatNoise * std::max(-low, high), 1e-3 / standard.scale);
    return high - low > std::max(least_width, float_noise) && is_tame(1 / (high - low));
  };
  std::vector<double> edges{thinned[0]};
  for (std::size_t i = 1; i <= bins; ++i) {
    const double edge = thinned[i * (thinned.size() - 1) / bins];
    if (is_wide(edges.back(), edge)) edges.push_back(edge);
  }
  return edges;
}

/// For each of the edges, the sums over the rows below it, and then those over all. Of many rows it takes
/// some.
std::vector<GuideSums> sums_below(const std::vector<double>& edges, const ColumnData& column,
                                  Encoder::Rows rows, const Guide& guide) {
  constexpr std::size_t kMostRows = 100'000;
  std::vector<GuideSums> sums(edges.size() + 1);
  for (std::size_t i = 0; i < std::min(rows.size(), kMostRows); ++i) {
    const std::size_t place = rows.size() <= kMostRows ? i : spread_pick(i, rows.size());
    const double x = column.numbers[rows[place]];
    if (!std::isnan(x))
      sums[std::upper_bound(edges.begin() + 1, edges.end(), x) - edges.begin()].add(guide, place);
  }
  for (std::size_t i = 1; i < sums.size(); ++i) sums[i].add(sums[i - 1]);
  return sums;
}

/// The ends of `edges`, and the two around each split of a regression tree that grows best split first.
std::set<double> tree_edges(const std::vector<double>& edges, const std::vector<GuideSums>& below,
                            std::size_t width, std::size_t bins) {
  // The fall in the squared error, in variances of the target. Chance alone seldom gives this much.
  constexpr double kLeastGain = 8.0;
  struct Cut {
    double gain;
    std::size_t at, begin, end;
  };
  const auto is_worse = [](const Cut& a, const Cut& b) {
    return std::tie(a.gain, a.at) < std::tie(b.gain, b.at);
  };
  std::priority_queue<Cut, std::vector<Cut>, decltype(is_worse)> cuts(is_worse);
  const auto consider = [&](std::size_t begin, std::size_t end) {
    Cut best{0.0, 0, begin, end};
    for (std::size_t at = begin + 1; at < end; ++at) {
      const double left = below[at].weight - below[begin].weight;
      const double right = below[end].weight - below[at].weight;
      if (std::min(left, right) < 1e-6) continue;
      double gain = 0.0;
      for (std::size_t i = 0; i < width; ++i) {
        const double middle = below[at].sums[i];
        gain += std::pow((middle - below[begin].sums[i]) / left - (below[end].sums[i] - middle) / right, 2);
      }
      gain *= left * right / (left + right) / static_cast<double>(width);
      if (gain > best.gain) best = {gain, at, begin, end};
    }
    if (best.gain >= kLeastGain) cuts.push(best);
  };
  std::set<double> kept{edges[0], edges.back()};
  for (consider(0, edges.size()); !cuts.empty() && kept.size() < bins;) {
    const Cut cut = cuts.top();
    cuts.pop();
    kept.insert({edges[cut.at - 1], edges[cut.at]});
    consider(cut.begin, cut.at);
    consider(cut.at, cut.end);
  }
  return kept;
}

std::vector<double> edges_for(const std::vector<double>& sample, const Feature& standard,
                              const ColumnData& column, Encoder::Rows rows, const EncoderOptions& options,
                              const Guide* guide) {
  constexpr std::size_t kCandidates = 128;
  const auto bins = static_cast<std::size_t>(options.numeric_bins);
  if (options.binning == Binning::Quantile) return quantile_edges(sample, bins, standard);
  const std::vector<double> candidates = quantile_edges(sample, std::max(bins, kCandidates), standard);
  const std::size_t even = options.binning == Binning::Mixed ? bins / 3 : 0;
  std::set<double> edges =
      tree_edges(candidates, sums_below(candidates, column, rows, *guide), guide->width, bins - even);
  for (std::size_t i = 1; i < even && edges.size() > 2; ++i)
    edges.insert(candidates[i * (candidates.size() - 1) / even]);
  return {edges.begin(), edges.end()};
}

/// Piecewise-linear encoding (Gorishniy, Rubachev and Babenko, 2022): a ramp across each bin. The first of
/// `features` is the standardized value.
void add_ramps(const std::vector<double>& edges, const std::vector<double>& sample,
               std::optional<double> height, std::vector<Feature>& features) {
  if (edges.size() < 3) return;  // One ramp would repeat the standardized value.
  for (std::size_t i = 1; i < edges.size(); ++i) {
    const double scale = 1 / (edges[i] - edges[i - 1]);
    const auto ramp = [&](double x) { return std::clamp((x - edges[i - 1]) * scale, 0.0, 1.0); };
    Feature own{.shift = edges[i - 1], .scale = scale, .high = 1.0, .fill = ramp(features[0].shift)};
    if (height) {
      const auto end = std::ranges::lower_bound(sample, edges[i]);
      auto mean = static_cast<double>(sample.end() - end);
      for (auto x = std::ranges::lower_bound(sample, edges[i - 1]); x != end; ++x) mean += ramp(*x);
      mean /= static_cast<double>(sample.size());
      own = {.shift = own.shift + mean / scale,
             .scale = *height * scale,
             .low = *height * -mean,
             .high = *height * (1 - mean),
             .fill = *height * (own.fill - mean)};
    }
    features.push_back(own);
  }
}

/// A sine and a cosine for each of the day, the week and the year that the dates cover and vary within.
void add_cycles(const std::vector<double>& sample, std::vector<Feature>& features) {
  for (const double days : {1.0, 7.0, 365.2425}) {
    const double period = days * kSecondsPerDay;
    const bool varies =
        std::ranges::any_of(sample, [&](double x) { return std::fmod(x - sample[0], period) != 0; });
    if (!varies || sample.back() - sample[0] < 0.9 * period) continue;
    // A whole number of periods from 1970, so the angles stay small.
    const double start = std::floor(sample[0] / period) * period;
    for (const double shift : {start, start - period / 4}) {
      features.push_back({.kind = Kind::Sine, .shift = shift, .scale = 2 * std::numbers::pi / period});
    }
  }
}

}  // namespace

ColumnFit fit_numbers(const ColumnData& column, Encoder::Rows rows, const EncoderOptions& options,
                      const Guide* guide) {
  const int bins = options.numeric_bins;
  std::vector<double> values;
  values.reserve(rows.size());
  std::size_t missing = 0;
  for (const std::int64_t row : rows) {
    const double x = column.numbers[row];
    if (is_tame(x)) values.push_back(x);
    missing += std::isnan(x) ? 1 : 0;
  }
  if (missing == rows.size()) return {{}, "it is empty"};

  std::vector<double> sample = sorted_sample(values, bins > 1 ? 4096 : 1024);
  remove_wild(values, sample);
  ColumnFit fit;
  fit.profile.missing = static_cast<double>(missing) / static_cast<double>(rows.size());
  if (!sample.empty())
    fit.profile.interquartile_range = sample[sample.size() * 3 / 4] - sample[sample.size() / 4];
  if (const std::optional<Feature> standard = standardize(values, fit.profile)) {
    fit.features.push_back(*standard);
    if (column.format.type == ColumnType::Date) {
      add_cycles(sample, fit.features);
    } else if (bins > 1) {
      add_ramps(edges_for(sample, *standard, column, rows, options, guide), sample, options.ramp_scale,
                fit.features);
      if (options.ramp_scale) {
        fit.features[0].low = -kClampBesideRamps;
        fit.features[0].high = kClampBesideRamps;
      }
    }
    const std::size_t wild = rows.size() - missing - values.size();
    if (wild > 0) {
      fit.note = text("has ", wild, " infinite or far-out value", wild > 1 ? "s" : "",
                      ", which did not set its scale");
    }
    const auto is_clamped = [&](double x) {
      return std::abs(x - standard->shift) * standard->scale > kClamp;
    };
    if (wild > 0 || is_clamped(fit.profile.low) || is_clamped(fit.profile.high))
      fit.clamped =
          std::ranges::count_if(rows, [&](std::int64_t row) { return is_clamped(column.numbers[row]); });
  }
  if (missing > 0) fit.features.push_back({.kind = Kind::Missing});
  if (fit.features.empty()) fit.note = "it is constant";
  return fit;
}

}  // namespace hl::io
