// What the host and the kernels of a convolution agree on.
#pragma once

#include "kernels/rows/images.hpp"

namespace hl::images {

using math::i32;
using math::i64;

constexpr int kThreads = 128;  ///< In a block. Each takes one position at a time.

/// A matrix that is never in memory. Its rows are positions: an image and a stop, from which the window looks
/// at the image; or, `backwards`, an image and a pixel, from which it looks at the features. Its columns are
/// a plane of that source and a tap, and come in chunks of whole planes.
struct Patches {
  static constexpr int kWidestChunk = 80;
  rows::Window window;
  i32 filters;
  bool backwards;

  [[nodiscard]] HL_FUNCTION constexpr i32 planes() const { return backwards ? filters : window.channels; }
  [[nodiscard]] HL_FUNCTION constexpr i32 outputs() const { return backwards ? window.channels : filters; }
  [[nodiscard]] HL_FUNCTION constexpr i64 in_plane() const {
    return backwards ? window.stops() : window.pixels();
  }
  /// Of one image.
  [[nodiscard]] HL_FUNCTION constexpr i64 positions() const {
    return backwards ? window.pixels() : window.stops();
  }

  [[nodiscard]] HL_FUNCTION constexpr i32 chunk_planes() const {
    auto count = static_cast<i32>(kWidestChunk / window.taps());
    while (planes() % count != 0) --count;
    return count;
  }
  [[nodiscard]] HL_FUNCTION constexpr i32 chunks() const { return planes() / chunk_planes(); }
  /// A block takes this many outputs.
  [[nodiscard]] HL_FUNCTION constexpr i32 group_size() const { return outputs() <= 16 ? 16 : 32; }
  [[nodiscard]] HL_FUNCTION constexpr i32 groups() const { return math::ceil_div(outputs(), group_size()); }
};

/// The operands are packed, and in the order that rows::Convolved names.
struct Arguments {
  const math::u16* first;
  const math::u16* second;
  const math::Bf16* bias;  ///< May be null.
  rows::Floats result;     ///< bf16, though a weight's gradient may also be fp32.
  i64 images;
  bool relu;
  i32 splits;    ///< Of the positions, for a weight's gradient.
  float* parts;  ///< Their sums, if there are several.
};

/// The sums of this many elements of a weight's gradient are added up by one block.
constexpr int kAddedTogether = 8;

}  // namespace hl::images
