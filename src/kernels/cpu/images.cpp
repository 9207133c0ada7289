#include "kernels/cpu/images.hpp"

#include <algorithm>
#include <vector>

#include "hotloop/tensor.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/jobs.hpp"

namespace hl::cpu {
namespace {

using math::i32;
using rows::Convolved;
using rows::Window;

/// The stops of one line at which one tap lies on the image.
struct Span {
  i32 tap, first_stop, first_pixel, length;
};

/// Where each tap of a window meets a plane's pixels.
class TapWalk {
 public:
  explicit TapWalk(const Window& window) : stride_(window.across.stride) {
    const rows::Slide& across = window.across;
    for (i32 tap = 0; tap < window.taps(); ++tap) {
      const i32 x = tap % across.taps;
      i32 begin = 0;
      i32 end = across.stops();
      while (begin < end && across.first_pixel(begin) + x < 0) ++begin;
      while (begin < end && across.first_pixel(end - 1) + x >= across.pixels) --end;
      for (i32 line = 0; line < window.down.stops() && begin < end; ++line) {
        const i32 y = window.down.first_pixel(line) + tap / across.taps;
        if (y >= 0 && y < window.down.pixels)
          spans_.push_back({tap, line * across.stops() + begin,
                            y * across.pixels + across.first_pixel(begin) + x, end - begin});
      }
    }
  }

  /// Calls `body(tap, stop, pixel)` for all but the padding, tap by tap.
  template <class Body>
  void for_each(Body body) const {
    const auto with_stride = [&](auto stride) {
      for (const Span span : spans_) {
#pragma GCC ivdep
        for (i64 i = 0; i < span.length; ++i)
          body(i64{span.tap}, span.first_stop + i, span.first_pixel + i * stride);
      }
    };
    if (stride_ == 1) return with_stride(std::integral_constant<i64, 1>{});
    if (stride_ == 2) return with_stride(std::integral_constant<i64, 2>{});
    with_stride(stride_);
  }

 private:
  i64 stride_;
  std::vector<Span> spans_;
};

/// Items dealt into few pieces, of which each has floats to work in.
class Pieces {
 public:
  Pieces(i64 items, i64 work_per_item, i64 floats)
      : items_(items),
        length_(std::max(math::ceil_div(items, kMost), math::ceil_div(kGrain, work_per_item))),
        memory_(Tensor::empty({count(), floats}, DType::F32, Device::cpu())) {}

  [[nodiscard]] i64 count() const { return math::ceil_div(items_, length_); }
  [[nodiscard]] float* memory(i64 piece) const {
    return static_cast<float*>(memory_.raw_data()) + piece * memory_.size(1);
  }
  /// Calls `body(begin, end, memory)` for each.
  template <class Body>
  void run(Body body) const {
    vectorized_for(items_, length_, [&](i64 begin, i64 end) { body(begin, end, memory(begin / length_)); });
  }

 private:
  static constexpr i64 kMost = 32;
  i64 items_, length_;
  Tensor memory_;
};

}  // namespace

void run(const ConvolutionJob& job) {
  const Window& window = job.window;
  const i64 stops = window.stops();
  const i64 pixels = window.pixels();
  const i64 terms = window.channels * window.taps();
  const i64 weights = job.gives == Convolved::Weight ? terms * job.filters : 0;
  const TapWalk walk(window);
  const Pieces pieces(job.count, terms * stops, 2 * weights + terms * stops);
  const auto multiply = [](i64 m, i64 n, i64 k, MatmulJob::Matrix a, MatmulJob::Matrix b, float* c) {
    run(MatmulJob{DType::F32, DType::F32, false, false, m, n, k, a, b, nullptr, c});
  };

  pieces.run([&](i64 begin, i64 end, float* memory) {
    float* total = memory;  // Of the weight's gradient, transposed.
    float* part = total + weights;
    float* patches = part + weights;
    std::fill_n(memory, 2 * weights + terms * stops, 0.0F);  // No image writes to the padding.
    for (i64 image = begin; image < end; ++image) {
      float* planes = job.images + image * window.channels * pixels;
      float* features = job.features + image * job.filters * stops;
      const auto for_patches = [&](auto body) {
        for (i64 channel = 0; channel < window.channels; ++channel) {
          walk.for_each(
              [=, own = patches + channel * window.taps() * stops, plane = planes + channel * pixels](
                  i64 tap, i64 stop, i64 pixel) { body(own[tap * stops + stop], plane[pixel]); });
        }
      };
      if (job.gives == Convolved::Images) {
        multiply(terms, stops, job.filters, {job.weight, terms, true}, {features, stops, false}, patches);
        std::fill_n(planes, window.channels * pixels, 0.0F);
        for_patches([](float patch, float& pixel) { pixel += patch; });
        continue;
      }
      for_patches([](float& patch, float pixel) { patch = pixel; });
      if (job.gives == Convolved::Weight) {
        multiply(terms, job.filters, stops, {patches, stops, false}, {features, stops, true}, part);
        for (i64 i = 0; i < weights; ++i) total[i] += part[i];
        continue;
      }
      multiply(job.filters, stops, terms, {job.weight, terms, false}, {patches, stops, false}, features);
      for (i64 filter = 0; filter < job.filters; ++filter, features += stops) {
        const float bias = job.bias == nullptr ? 0.0F : job.bias[filter];
        const float least = job.relu ? 0.0F : -math::infinity();
        for (i64 i = 0; i < stops; ++i) features[i] = std::max(features[i] + bias, least);  // A NaN passes.
      }
    }
  });

  if (job.gives != Convolved::Weight) return;
  float* total = pieces.memory(0);
  for (i64 piece = 1; piece < pieces.count(); ++piece)
    std::transform(total, total + weights, pieces.memory(piece), total, std::plus{});
  for (i64 i = 0; i < weights; ++i) job.weight[i] = total[i % terms * job.filters + i / terms];
}

void run(const PoolJob& job) {
  const i64 stops = job.window.stops();
  const i64 pixels = job.window.pixels();
  const auto taps = static_cast<float>(job.window.taps());
  const TapWalk walk(job.window);
  Pieces(job.planes, job.window.taps() * stops, 2 * stops).run([&](i64 begin, i64 end, float* largest) {
    auto* choices = reinterpret_cast<i32*>(largest + stops);
    for (i64 plane = begin; plane < end; ++plane) {
      float* image = job.images + plane * pixels;
      float* pooled = job.pooled + plane * stops;
      job.is_transposed ? std::fill_n(image, pixels, 0.0F) : std::fill_n(pooled, stops, 0.0F);
      if (job.guide == nullptr && job.is_transposed) {
        walk.for_each([=](i64 /*tap*/, i64 stop, i64 pixel) { image[pixel] += pooled[stop] / taps; });
      } else if (job.guide == nullptr) {
        walk.for_each([=](i64 /*tap*/, i64 stop, i64 pixel) { pooled[stop] += image[pixel]; });
        for (i64 stop = 0; stop < stops; ++stop) pooled[stop] /= taps;
      } else {
        std::fill_n(largest, stops, 0.0F);
        std::fill_n(choices, stops, -1);
        walk.for_each([=, guide = job.guide + plane * pixels](i64 /*tap*/, i64 stop, i64 pixel) {
          rows::choose_larger(static_cast<i32>(pixel), guide[pixel], choices[stop], largest[stop]);
        });
        for (i64 stop = 0; stop < stops; ++stop)
          job.is_transposed ? image[choices[stop]] += pooled[stop] : pooled[stop] = image[choices[stop]];
      }
    }
  });
}

}  // namespace hl::cpu
