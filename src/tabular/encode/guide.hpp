// The targets as a few standardized numbers, by which bins are placed and categories are averaged.
#pragma once

#include <array>

#include "tabular/encode/encoder_data.hpp"

namespace hl::io {

struct Guide {
  /// Of `rows`, which all have a target. `encoder` has its target fitted.
  Guide(const TableData& table, const EncoderData& encoder, Encoder::Rows rows);

  /// The first few numeric targets, or the commonest few classes as 0 or 1. Two classes take one number.
  std::size_t width = 0;
  /// [rows, width]
  std::vector<float> values;
  /// [rows], with a mean of 1.
  std::vector<float> weights;
};

/// A guide's weighted sums over some rows.
struct GuideSums {
  static constexpr std::size_t kWidest = 8;

  void add(const Guide& guide, std::size_t place) {
    weight += guide.weights[place];
    for (std::size_t i = 0; i < guide.width; ++i)
      sums[i] += guide.weights[place] * guide.values[place * guide.width + i];
  }
  void add(const GuideSums& other, double times = 1.0) {
    weight += times * other.weight;
    for (std::size_t i = 0; i < kWidest; ++i) sums[i] += times * other.sums[i];
  }
  /// As a feature. The fewer the rows, the nearer it stays to the mean of all, which is 0.
  [[nodiscard]] double shrunk_mean(std::size_t i) const { return 2 * sums[i] / (weight + 10); }

  double weight = 0.0;
  std::array<double, kWidest> sums{};
};

/// For each of a column's words, the code of its category's usual spelling.
[[nodiscard]] std::vector<std::int32_t> usual_codes(const ColumnData& column);

}  // namespace hl::io
