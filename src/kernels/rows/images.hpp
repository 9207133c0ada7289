// The work of convolution and pooling, on packed [images, channels, height, width].
#pragma once

#include "kernels/rows/group.hpp"
#include "math/reductions.hpp"

namespace hl::rows {

/// How a window moves along one side of an image. A tap is a place in the window.
struct Slide {
  i32 pixels, taps, stride, padding;

  bool operator==(const Slide&) const = default;

  [[nodiscard]] HL_FUNCTION i32 stops() const { return (pixels + 2 * padding - taps) / stride + 1; }
  /// It may lie in the padding.
  [[nodiscard]] HL_FUNCTION i32 pixel(i32 stop, i32 tap) const { return stop * stride + tap - padding; }
  // The stops at which the window covers a pixel.
  [[nodiscard]] HL_FUNCTION i32 first_stop(i32 at) const {
    return math::ceil_div(math::larger(at + padding - taps + 1, 0), stride);
  }
  [[nodiscard]] HL_FUNCTION i32 last_stop(i32 at) const {
    return math::smaller((at + padding) / stride, stops() - 1);
  }
};

/// Pixels, stops and taps are each numbered line by line.
struct Window {
  i32 channels;
  Slide down, across;

  bool operator==(const Window&) const = default;

  [[nodiscard]] HL_FUNCTION i64 pixels() const { return i64{down.pixels} * across.pixels; }
  [[nodiscard]] HL_FUNCTION i64 stops() const { return i64{down.stops()} * across.stops(); }
  [[nodiscard]] HL_FUNCTION i64 taps() const { return i64{down.taps} * across.taps; }

  /// Calls `body(tap, pixel)` for each tap at a stop. The pixel is negative in the padding.
  template <class Body>
  HL_FUNCTION void for_taps(i32 stop, Body body) const {
    const i32 top = down.pixel(stop / across.stops(), 0);
    const i32 left = across.pixel(stop % across.stops(), 0);
    for (i32 y = top, tap = 0; y < top + down.taps; ++y) {
      for (i32 x = left; x < left + across.taps; ++x)
        body(tap++, y >= 0 && y < down.pixels && x >= 0 && x < across.pixels ? y * across.pixels + x : -1);
    }
  }

  /// Calls `body(stop, tap)` for each that covers a pixel.
  template <class Body>
  HL_FUNCTION void for_stops(i32 pixel, Body body) const {
    const i32 y = pixel / across.pixels;
    const i32 x = pixel % across.pixels;
    const i32 line_stops = across.stops();
    const i32 first = across.first_stop(x);
    const i32 last = across.last_stop(x);
    for (i32 line = down.first_stop(y), last_line = down.last_stop(y); line <= last_line; ++line) {
      for (i32 stop = first; stop <= last; ++stop)
        body(line * line_stops + stop, (y - down.pixel(line, 0)) * across.taps + x - across.pixel(stop, 0));
    }
  }
};

// Patches are [images, stops, channels, taps], so that a convolution is one matrix product.

/// A row is a stop of an image, and a column a channel.
struct Unfold {
  Window window;
  Floats images, patches;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 image = row / window.stops();
    const auto stop = static_cast<i32>(row % window.stops());
    group.for_columns(row, [&](i64 channel, i64 at) {
      const i64 plane = (image * window.channels + channel) * window.pixels();
      window.for_taps(stop, [&](i32 tap, i32 pixel) {
        patches.set(at * window.taps() + tap, pixel < 0 ? 0.0F : images[plane + pixel]);
      });
    });
  }
};

/// The transpose of Unfold. A row is a channel of an image, and a column a pixel.
struct Fold {
  Window window;
  Floats images, patches;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 first = row / window.channels * window.stops() * window.channels + row % window.channels;
    group.for_columns(row, [&](i64 pixel, i64 at) {
      float total = 0.0F;
      window.for_stops(static_cast<i32>(pixel), [&](i32 stop, i32 tap) {
        total += patches[(first + i64{stop} * window.channels) * window.taps() + tap];
      });
      images.set(at, total);
    });
  }
};

/// A row is a channel of an image.
struct Pooling {
  Window window;
  Floats guide;  ///< Images whose largest pixel in each window is the one to take. Null for the mean.
  Floats images, pooled;

  /// The first of the largest. NaN is larger than any number.
  [[nodiscard]] HL_FUNCTION i32 chosen(i64 row, i32 stop) const {
    i32 best = -1;
    float largest = 0.0F;
    window.for_taps(stop, [&](i32 /*tap*/, i32 pixel) {
      if (pixel < 0) return;
      const float value = guide[row * window.pixels() + pixel];
      if (best >= 0 && !math::Maximum<float>::exceeds(value, largest)) return;
      best = pixel;
      largest = value;
    });
    return best;
  }
};

/// A column is a stop. The mean counts the padding as zeros.
struct Pool : Pooling {
  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 plane = row * window.pixels();
    group.for_columns(row, [&](i64 stop, i64 at) {
      if (guide.data != nullptr) return pooled.set(at, images[plane + chosen(row, static_cast<i32>(stop))]);
      float total = 0.0F;
      window.for_taps(static_cast<i32>(stop),
                      [&](i32 /*tap*/, i32 pixel) { total += pixel < 0 ? 0.0F : images[plane + pixel]; });
      pooled.set(at, total / static_cast<float>(window.taps()));
    });
  }
};

/// The transpose of Pool. A column is a pixel.
struct Unpool : Pooling {
  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 plane = row * window.stops();
    group.for_columns(row, [&](i64 pixel, i64 at) {
      float total = 0.0F;
      window.for_stops(static_cast<i32>(pixel), [&](i32 stop, i32 /*tap*/) {
        if (guide.data == nullptr || chosen(row, stop) == pixel) total += pooled[plane + stop];
      });
      images.set(at, guide.data != nullptr ? total : total / static_cast<float>(window.taps()));
    });
  }
};

}  // namespace hl::rows
