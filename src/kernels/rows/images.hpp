// The work of convolution and pooling, on packed [images, channels, height, width]. A plane is one channel of
// one image. Divisions are costly here, so each is made once for a row of work where it can be.
#pragma once

#include "kernels/rows/group.hpp"

namespace hl::rows {

/// How a window moves along one side of an image. A tap is a place in the window.
struct Slide {
  i32 pixels, taps, stride, padding;

  bool operator==(const Slide&) const = default;

  [[nodiscard]] HL_FUNCTION constexpr i32 stops() const { return (pixels + 2 * padding - taps) / stride + 1; }
  [[nodiscard]] HL_FUNCTION bool covers_each_pixel_once() const {
    return stride == taps && stops() * stride - padding >= pixels;
  }
  /// Under the first tap. It may lie in the padding.
  [[nodiscard]] HL_FUNCTION i32 first_pixel(i32 stop) const { return stop * stride - padding; }

  /// Calls `body(stop, tap)` for each that covers a pixel. `count` is that of the stops.
  template <class Body>
  HL_FUNCTION void for_stops(i32 pixel, i32 count, Body body) const {
    i32 stop = math::smaller(stride == 1 ? pixel + padding : (pixel + padding) / stride, count - 1);
    for (i32 tap = pixel - first_pixel(stop); stop >= 0 && tap < taps; --stop, tap += stride) body(stop, tap);
  }
};

/// Pixels, stops and taps are each numbered line by line.
struct Window {
  i32 channels;
  Slide down, across;

  bool operator==(const Window&) const = default;

  [[nodiscard]] HL_FUNCTION constexpr i64 pixels() const { return i64{down.pixels} * across.pixels; }
  [[nodiscard]] HL_FUNCTION constexpr i64 stops() const { return i64{down.stops()} * across.stops(); }
  [[nodiscard]] HL_FUNCTION constexpr i64 taps() const { return i64{down.taps} * across.taps; }
  [[nodiscard]] HL_FUNCTION bool covers_each_pixel_once() const {
    return down.covers_each_pixel_once() && across.covers_each_pixel_once();
  }

  /// Calls `body(tap, pixel)` for each tap at a stop. The pixel is negative in the padding.
  template <class Body>
  HL_FUNCTION void for_taps(i32 stop_down, i32 stop_across, Body body) const {
    const i32 top = down.first_pixel(stop_down);
    const i32 left = across.first_pixel(stop_across);
    for (i32 y = top, tap = 0; y < top + down.taps; ++y) {
      for (i32 x = left; x < left + across.taps; ++x)
        body(tap++, y >= 0 && y < down.pixels && x >= 0 && x < across.pixels ? y * across.pixels + x : -1);
    }
  }

  /// For work whose row is a line of a plane, and whose columns are its pixels: sets each to the sum of
  /// `term(pixel, stop, tap)` over what covers it.
  template <class Term>
  HL_FUNCTION void sum_over_stops(i64 row, const Group& group, Floats images, Term term) const {
    const auto y = static_cast<i32>(row % down.pixels);
    const i32 lines = down.stops();
    const i32 in_line = across.stops();
    group.for_columns(row, [&](i64 column, i64 at) {
      const auto x = static_cast<i32>(column);
      float total = 0.0F;
      down.for_stops(y, lines, [&](i32 line, i32 tap_down) {
        across.for_stops(x, in_line, [&](i32 stop, i32 tap) {
          total += term(y * across.pixels + x, line * in_line + stop, tap_down * across.taps + tap);
        });
      });
      images.set(at, total);
    });
  }
};

/// Which of three tensors is made from the other two. The weight is [filters, channels, height, width].
enum class Convolved : math::u8 {
  Features,  ///< From images, the weight and an optional bias.
  Images,    ///< Their gradient, from that of the features and the weight.
  Weight,    ///< Its gradient, from the images and that of the features.
};

// Patches are [images, stops, channels, taps], so that a convolution is one matrix product.

/// A row is a stop of an image, and a column a channel.
struct Unfold {
  Window window;
  Floats images, patches;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 line = row / window.across.stops();
    const i64 image = line / window.down.stops();
    const auto stop_down = static_cast<i32>(line % window.down.stops());
    const auto stop_across = static_cast<i32>(row % window.across.stops());
    window.for_taps(stop_down, stop_across, [&](i32 tap, i32 pixel) {
      group.for_columns(row, [&](i64 channel, i64 at) {
        patches.set(at * window.taps() + tap,
                    pixel < 0 ? 0.0F : images[(image * window.channels + channel) * window.pixels() + pixel]);
      });
    });
  }
};

/// The transpose of Unfold. A row is a line of a plane.
struct Fold {
  Window window;
  Floats images, patches;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 plane = row / window.down.pixels;
    const i64 first = plane / window.channels * window.stops() * window.channels + plane % window.channels;
    window.sum_over_stops(row, group, images, [&](i32 /*pixel*/, i32 stop, i32 tap) {
      return patches[(first + i64{stop} * window.channels) * window.taps() + tap];
    });
  }
};

/// Takes a pixel if there is no `choice` yet, or if it is larger or the first NaN. There are no branches,
/// which would be taken at random.
HL_FUNCTION void choose_larger(i32 pixel, float value, i32& choice, float& largest) {
  const i32 wins = -static_cast<i32>(static_cast<int>(choice < 0) | (static_cast<int>(!(value <= largest)) &
                                                                     static_cast<int>(largest == largest)));
  choice = (pixel & wins) | (choice & ~wins);
  largest =
      math::bit_cast<float>((math::bit_cast<i32>(value) & wins) | (math::bit_cast<i32>(largest) & ~wins));
}

/// A row is a line of stops on a plane.
struct Pool {
  Window window;
  /// Images whose largest pixel in each window is the one to take: the first such, or a NaN. Null for the
  /// mean, which counts the padding as zeros.
  Floats guide;
  Floats images, pooled;
  i32* choices;  ///< If not null, the pixels that would be taken are written here, and nothing else.

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 plane = row / window.down.stops() * window.pixels();
    const auto line = static_cast<i32>(row % window.down.stops());
    group.for_columns(row, [&](i64 stop, i64 at) {
      if (guide.data == nullptr) return pooled.set(at, mean(plane, line, static_cast<i32>(stop)));
      const i32 pixel = choice(plane, line, static_cast<i32>(stop));
      if (choices == nullptr) return pooled.set(at, images[plane + pixel]);
      choices[at] = pixel;
    });
  }

  [[nodiscard]] HL_FUNCTION float mean(i64 plane, i32 line, i32 stop) const {
    float total = 0.0F;
    window.for_taps(line, stop,
                    [&](i32 /*tap*/, i32 pixel) { total += pixel < 0 ? 0.0F : images[plane + pixel]; });
    return total / static_cast<float>(window.taps());
  }

  [[nodiscard]] HL_FUNCTION i32 choice(i64 plane, i32 line, i32 stop) const {
    i32 best = -1;
    float largest = 0.0F;
    window.for_taps(line, stop, [&](i32 /*tap*/, i32 pixel) {
      if (pixel >= 0) choose_larger(pixel, guide[plane + pixel], best, largest);
    });
    return best;
  }
};

/// The transpose of Pool, for a window that covers each pixel once. Its rows are Pool's.
struct Spread {
  Pool pool;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const Window& window = pool.window;
    const i64 plane = row / window.down.stops() * window.pixels();
    const auto line = static_cast<i32>(row % window.down.stops());
    const bool takes_mean = pool.guide.data == nullptr;
    group.for_columns(row, [&](i64 column, i64 at) {
      const auto stop = static_cast<i32>(column);
      const float value = pool.pooled[at];
      const float share = takes_mean ? value / static_cast<float>(window.taps()) : 0.0F;
      const i32 chosen = takes_mean ? -1 : pool.choice(plane, line, stop);
      window.for_taps(line, stop, [&](i32 /*tap*/, i32 pixel) {
        if (pixel >= 0) pool.images.set(plane + pixel, pixel == chosen ? value : share);
      });
    });
  }
};

/// The same for any window. A row is a line of a plane.
struct Unpool {
  Window window;
  const i32* choices;  ///< Null for the mean.
  Floats images, pooled;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 plane = row / window.down.pixels * window.stops();
    const float share = 1.0F / static_cast<float>(window.taps());
    window.sum_over_stops(row, group, images, [&](i32 pixel, i32 stop, i32 /*tap*/) {
      const float value = pooled[plane + stop];
      if (choices == nullptr) return share * value;
      return math::bit_cast<float>(math::bit_cast<i32>(value) &
                                   -static_cast<i32>(choices[plane + stop] == pixel));
    });
  }
};

}  // namespace hl::rows
