#include "tabular/read/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace hl::io {
namespace {

/// Adding this to a number of less than a third its size, and taking it away again, rounds to a whole number.
constexpr double kRounder = 0x3p51;

bool is_float(double value) { return static_cast<float>(value) == value || std::isnan(value); }

}  // namespace

/// False, with `steps` left empty, unless every value comes back exactly.
bool Numbers::Block::take_as_steps(std::span<const double> values) {
  constexpr double kMostUnits = 0x1p50;
  constexpr double kLastExactPower = 1e22;
  const auto units = [&](double value) { return value * scale + kRounder - kRounder; };
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
    // The values so far also come back at a finer scale, within the limit on units.
    for (; units(value) / scale != value; scale *= 10) {
      if (scale == kLastExactPower) return false;
    }
  }
  origin = units(low);
  if (!(std::max(-low, high) * scale < kMostUnits && units(high) - origin < kNoStep)) return false;
  steps.resize(values.size());
  std::ranges::transform(values, steps.begin(), [&](double value) {
    return std::isnan(value) ? kNoStep : static_cast<std::uint32_t>(units(value) - origin);
  });
  return true;
}

void Numbers::append(std::span<const double> values) {
  while (!values.empty()) {
    const std::span part = values.first(std::min(values.size(), kBlock - open_.size()));
    const std::size_t size = open_.size() + part.size();
    if (size > open_.capacity()) open_.reserve(std::bit_ceil(size));
    open_.insert(open_.end(), part.begin(), part.end());
    if (size == kBlock) seal();
    values = values.subspan(part.size());
  }
}

void Numbers::seal() {
  Block& block = blocks_.emplace_back();
  if (std::ranges::all_of(open_, is_float)) {
    block.narrow.assign(open_.begin(), open_.end());
  } else if (!block.take_as_steps(open_)) {
    block.wide = open_;
  }
  open_.clear();
}

void Numbers::finish() { open_.shrink_to_fit(); }

}  // namespace hl::io
