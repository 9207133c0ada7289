#include "io/table/numbers.hpp"

#include <cmath>

namespace hl::io {
namespace {

bool survives_narrowing(const std::vector<double>& values) {
  constexpr double kLastExactInteger = 0x1p24;
  constexpr double kTolerance = 1e-5;
  // Counts and pixels pass here, without a branch on each value.
  std::size_t exact = 0;
  for (const double value : values) exact += static_cast<float>(value) == value ? 1 : 0;
  if (exact == values.size()) return true;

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

void Numbers::seal() {
  Block& block = blocks_.emplace_back();
  if (survives_narrowing(open_)) {
    block.narrow.assign(open_.begin(), open_.end());
  } else {
    block.wide = open_;
  }
  open_.clear();
}

void Numbers::finish() { open_.shrink_to_fit(); }

}  // namespace hl::io
