// Convolution and pooling of fp32 images on the CPU. A thread takes whole images, whose patches then stay in
// its cache.
#pragma once

#include "kernels/rows/images.hpp"

namespace hl::cpu {

struct ConvolutionJob {
  rows::Window window;
  rows::Convolved gives;
  math::i64 count, filters;  ///< `count` is that of the images.
  float* images;
  float* weight;
  float* features;
  const float* bias;  ///< May be null.
  bool relu;

  /// With fewer stops, one product for the whole batch is faster. Larger images outgrow the cache, and come
  /// in batches too small to feed every thread.
  [[nodiscard]] static bool serves(const rows::Window& window, math::i64 filters) {
    constexpr math::i64 kMostFloats = math::i64{1} << 19U;
    return window.stops() >= filters && window.channels * window.taps() <= kMostFloats / window.stops();
  }
};

struct PoolJob {
  rows::Window window;
  bool is_transposed;  ///< Makes the images from the pooled ones.
  math::i64 planes;
  const float* guide;  ///< As for rows::Pool.
  float* images;
  float* pooled;
};

void run(const ConvolutionJob& job);
void run(const PoolJob& job);

}  // namespace hl::cpu
