// A column of numbers, at four bytes each wherever that loses nothing.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace hl::io {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

/// Every number comes back equal to what went in, so its value cannot tell where its row stands. The column
/// grows a block at a time, and nothing is ever moved.
class Numbers {
 public:
  void push_back(double value) {
    // The hardware cannot follow the hundreds of columns that a wide table fills in turn.
    if (open_.size() + kAhead < open_.capacity()) __builtin_prefetch(open_.data() + open_.size() + kAhead, 1);
    open_.push_back(value);
    if (open_.size() == kBlock) seal();
  }
  void append(std::span<const double> values);
  /// Gives back spare memory, once the last value is in.
  void finish();

  [[nodiscard, gnu::always_inline]] double operator[](std::int64_t row) const {
    const auto block = static_cast<std::size_t>(row) / kBlock;
    const auto at = static_cast<std::size_t>(row) % kBlock;
    if (block == blocks_.size()) return open_[at];
    return blocks_[block][at];
  }

 private:
  static constexpr std::size_t kBlock = 512;
  static constexpr std::size_t kAhead = 8;

  /// The first of the vectors that holds the values exactly is filled.
  struct Block {
    static constexpr std::uint32_t kNoStep = std::numeric_limits<std::uint32_t>::max();

    [[nodiscard, gnu::always_inline]] double operator[](std::size_t at) const {
      if (!narrow.empty()) return narrow[at];
      if (!wide.empty()) return wide[at];
      return steps[at] == kNoStep ? kMissing : (origin + steps[at]) / scale;
    }
    bool take_as_steps(std::span<const double> values);

    std::vector<float> narrow;
    /// Decimals that lie close together, in units of the last decimal place.
    std::vector<std::uint32_t> steps;
    std::vector<double> wide;
    double origin = 0.0;
    double scale = 1.0;
  };

  void seal();

  std::vector<Block> blocks_;
  std::vector<double> open_;
};

}  // namespace hl::io
