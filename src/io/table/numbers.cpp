#include "io/table/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace hl::io {
namespace {

bool survives_narrowing(const std::vector<double>& values) {
  constexpr double kLastExactInteger = 0x1p24;
  constexpr double kTolerance = 1e-5;
  // Counts and pixels pass here.
  if (std::ranges::all_of(values, [](double value) { return static_cast<float>(value) == value; }))
    return true;

  std::size_t steps = 0;
  std::size_t blurred = 0;
  double previous = kMissing;
  for (const double value : values) {
    if (!std::isfinite(value) || value == previous) continue;
    const double size = std::abs(value);
    if (size > std::numeric_limits<float>::max()) return false;
    const double error = std::abs(static_cast<float>(value) - value);
    if (size > kLastExactInteger && error > 0 && value == std::floor(value)) return false;
    ++steps;
    blurred += error > kTolerance * std::abs(value - previous) ? 1 : 0;
    previous = value;
  }
  // Some neighbours are close by chance. A block without steps says nothing of those between blocks.
  return steps == 1 ? static_cast<float>(previous) == previous : blurred * 8 <= steps;
}

}  // namespace

/// False, with `steps` left empty, unless every value comes back exactly.
bool Numbers::Block::take_as_steps(std::span<const double> values) {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (const double value : values) {
    if (value == 0 && std::signbit(value)) return false;
    low = std::min(low, value);  // A NaN in second place is passed over.
    high = std::max(high, value);
  }
  const auto units = [&](double value) { return std::rint(value * scale); };
  const auto comes_back = [&](double value) { return std::isnan(value) || units(value) / scale == value; };
  constexpr double kLastExactInteger = 0x1p53;
  for (scale = 1.0; std::max(-low, high) * scale < kLastExactInteger; scale *= 10) {
    origin = units(low);
    if (!(units(high) - origin < kNoStep)) return false;
    if (!std::ranges::all_of(values, comes_back)) continue;
    steps.reserve(values.size());
    for (const double value : values)
      steps.push_back(std::isnan(value) ? kNoStep : static_cast<std::uint32_t>(units(value) - origin));
    return true;
  }
  return false;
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
  if (survives_narrowing(open_)) {
    block.narrow.assign(open_.begin(), open_.end());
  } else if (!block.take_as_steps(open_)) {
    block.wide = open_;
  }
  open_.clear();
}

void Numbers::finish() { open_.shrink_to_fit(); }

}  // namespace hl::io
