// Ways to draw a parameter's first values. Those that look at widths take weights as [outputs, inputs].
#pragma once

#include <cstdint>
#include <functional>
#include <numbers>

#include "hotloop/tensor.hpp"

namespace hl {

/// Writes the first values into an fp32 tensor.
using Initializer = std::function<void(const Tensor& values, std::uint64_t seed)>;

namespace init {

[[nodiscard]] Initializer constant(double value);
/// Between -bound and bound.
[[nodiscard]] Initializer uniform(double bound);
[[nodiscard]] Initializer normal(double deviation = 1.0);

// A deviation of gain / sqrt(inputs). The default gain suits ReLU.
[[nodiscard]] Initializer kaiming_uniform(double gain = std::numbers::sqrt2);
[[nodiscard]] Initializer kaiming_normal(double gain = std::numbers::sqrt2);
// A deviation of gain * sqrt(2 / (inputs + outputs)).
[[nodiscard]] Initializer xavier_uniform(double gain = 1.0);
[[nodiscard]] Initializer xavier_normal(double gain = 1.0);
/// Orthonormal rows, or columns if there are fewer of those, times the gain.
[[nodiscard]] Initializer orthogonal(double gain = 1.0);
// For layers before Sine(frequency): uniform in +-1 / inputs for the first, and in +-sqrt(6 / inputs) /
// frequency for the others.
[[nodiscard]] Initializer siren_first();
[[nodiscard]] Initializer siren(double frequency = 30.0);

}  // namespace init
}  // namespace hl
