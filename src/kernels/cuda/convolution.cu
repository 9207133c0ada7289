// A convolution and its two gradients, each as a product with a matrix of patches that is never in memory.
// A warp gathers a few taps at 32 neighbouring positions into shared memory, and multiplies them there: by
// the weight, or, for the weight's gradient, by the gradient of the features at the same positions.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/warp_product.cuh"
#include "kernels/scratch.hpp"

namespace hl::cuda {
namespace {

using math::i32;

constexpr int kWarps = kThreads / kWarp;

/// In an image or a stack of features. A position's place and a tap's add up to that of an element.
struct alignas(16) Place {
  i64 offset;
  i32 y, x;
};

/// A tap is a plane and a place in the window. A position is an image and a stop, from which the window looks
/// at the image; or, `backwards`, an image and a pixel, from which it looks at the features.
struct Patches {
  rows::Window window;
  bool backwards;
  i32 planes, height, width;  ///< Of the source.
  i32 lines, in_line;         ///< The positions in one image.
  i64 positions, taps;

  static Patches of(const ConvolutionJob& job) {
    const rows::Slide down = job.window.down;
    const rows::Slide across = job.window.across;
    Patches own{
        job.window, false, job.window.channels, down.pixels, across.pixels, down.stops(), across.stops(),
        0,          0};
    if (job.gives == rows::Convolved::Images)
      own = {job.window, true, job.filters, own.lines, own.in_line, own.height, own.width, 0, 0};
    own.positions = job.images * own.in_image();
    own.taps = own.planes * job.window.taps();
    return own;
  }

  [[nodiscard]] HL_FUNCTION i64 in_image() const { return i64{lines} * in_line; }

  [[nodiscard]] __device__ Place position(i64 index) const {
    if (index >= positions) return nowhere();
    const i64 first_plane = index / in_image() * planes;
    const auto y = static_cast<i32>(index % in_image()) / in_line;
    const auto x = static_cast<i32>(index % in_image()) % in_line;
    return backwards ? strided(first_plane, y + window.down.padding, x + window.across.padding, 1)
                     : plain(first_plane, window.down.first_pixel(y), window.across.first_pixel(x));
  }

  [[nodiscard]] __device__ Place tap(i64 index) const {
    if (index >= taps) return nowhere();
    const i64 plane = index / window.taps();
    const auto y = static_cast<i32>(index % window.taps()) / window.across.taps;
    const auto x = static_cast<i32>(index % window.taps()) % window.across.taps;
    return backwards ? strided(plane, y, x, -1) : plain(plane, y, x);
  }

  /// Where [images, `count`, lines, in_line] has a position of its first plane.
  [[nodiscard]] __device__ i64 offset_in(i32 count, i64 index) const {
    return index / in_image() * count * in_image() + index % in_image();
  }

  /// Fills this lane's column of the slab, for as many of the taps as are `left`.
  template <class T>
  __device__ void gather(const T* source, Place at, const Place* own_taps, i64 left, Slab<T>& slab) const {
    slab.fill(left, [&](int i) {
      const Place tap = own_taps[i];
      const bool is_inside =
          static_cast<unsigned>(at.y + tap.y) < height && static_cast<unsigned>(at.x + tap.x) < width;
      return is_inside ? source[at.offset + tap.offset] : T{};
    });
  }

 private:
  __device__ static Place nowhere() { return {0, -(1 << 29), 0}; }

  [[nodiscard]] __device__ Place plain(i64 plane, i32 y, i32 x) const {
    return {(plane * height + y) * width + x, y, x};
  }

  /// A pixel meets a tap at a stop only if both leave the same remainder of the stride. So the remainder
  /// counts for more than all the stops, and any other pair falls outside.
  [[nodiscard]] __device__ Place strided(i64 plane, i32 y, i32 x, i32 sign) const {
    const auto far = [&](rows::Slide slide, i32 pixel) {
      const i32 gap = (slide.pixels + 2 * slide.padding + slide.taps) / slide.stride + 2;
      return sign * (pixel % slide.stride) * gap;
    };
    Place place = plain(plane, sign * (y / window.down.stride), sign * (x / window.across.stride));
    place.y += far(window.down, y);
    place.x += far(window.across, x);
    return place;
  }
};

/// Features, or the images' gradient. A block makes a slab's height of `outputs` planes at its positions.
template <class T>
__global__ void __launch_bounds__(kThreads)
    convolve_kernel(const __grid_constant__ Patches patches, const T* source, const T* weight, const T* bias,
                    i32 outputs, T* result) {
  constexpr int kHeight = Slab<T>::kHeight;
  __shared__ Slab<T> gathered[kWarps];
  __shared__ Slab<T> weights;  // [output][tap]
  __shared__ Place taps[kWarps][kHeight];
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  const int warp = static_cast<int>(threadIdx.x) / kWarp;
  const unsigned groups = math::ceil_div(outputs, kHeight);
  const auto first_output = static_cast<i32>(blockIdx.x % groups * kHeight);
  const i64 position = i64{blockIdx.x / groups} * kThreads + threadIdx.x;
  const Place at = patches.position(position);
  const i64 window_taps = patches.window.taps();
  begin_kernel();

  SlabSums<T, kWarp> sums;
  for (i64 first = 0; first < patches.taps; first += kHeight) {
    const i64 tap = first + lane % kHeight;
    if (lane < kHeight) taps[warp][lane] = patches.tap(tap);
    const i64 column =
        patches.backwards ? tap / window_taps * outputs * window_taps + tap % window_taps : tap;
    const i64 stride = patches.backwards ? window_taps : patches.taps;
    T own[kHeight * kHeight / kThreads];
    const auto row_of = [](int i) { return (i * kThreads + static_cast<int>(threadIdx.x)) / kHeight; };
    for (int i = 0; i < kHeight * kHeight / kThreads; ++i) {
      const i32 output = first_output + row_of(i);
      own[i] = tap < patches.taps && output < outputs ? weight[output * stride + column] : T{};
    }
    __syncwarp();
    patches.gather(source, at, taps[warp], patches.taps - first, gathered[warp]);
    for (int i = 0; i < kHeight * kHeight / kThreads; ++i) weights.at[row_of(i)][lane % kHeight] = own[i];
    __syncthreads();
    sums.template add<false>(weights, gathered[warp], outputs - first_output, kWarp, patches.taps - first);
    __syncthreads();
  }

  T* const to = result + patches.offset_in(outputs, position);
  sums.for_each(gathered[warp], outputs - first_output, [&](int row, float sum) {
    const i32 output = first_output + row;
    if (position < patches.positions)
      math::assign(to[output * patches.in_image()], bias != nullptr ? sum + math::widen(bias[output]) : sum);
  });
}

/// The weight's gradient. A block takes a square of it, and one of `splits` shares of the positions.
template <class T>
__global__ void __launch_bounds__(kThreads)
    correlate_kernel(const __grid_constant__ Patches patches, const T* images, const T* features, i32 filters,
                     unsigned splits, rows::Floats parts) {
  constexpr int kHeight = Slab<T>::kHeight;
  __shared__ Slab<T> slabs[kWarps][2];  // [filter][position] and [tap][position]
  __shared__ Place taps[kHeight];
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  const int warp = static_cast<int>(threadIdx.x) / kWarp;
  const unsigned groups = math::ceil_div(filters, kHeight);
  const unsigned split = blockIdx.x % splits;
  const auto first_filter = static_cast<i32>(blockIdx.x / splits % groups * kHeight);
  const i64 first_tap = i64{blockIdx.x / splits / groups} * kHeight;
  const i32 filters_left = filters - first_filter;
  const i64 taps_left = patches.taps - first_tap;
  if (threadIdx.x < kHeight) taps[lane] = patches.tap(first_tap + lane);
  __syncthreads();
  begin_kernel();

  SlabSums<T, kHeight> sums;
  for (i64 first = i64{split} * kThreads + i64{warp} * kWarp; first < patches.positions;
       first += i64{splits} * kThreads) {
    const T* const from = features + patches.offset_in(filters, first + lane);
    slabs[warp][0].fill(filters_left, [&](int i) {
      const bool exists = first + lane < patches.positions && i < filters_left;
      return exists ? from[(first_filter + i) * patches.in_image()] : T{};
    });
    patches.gather(images, patches.position(first + lane), taps, taps_left, slabs[warp][1]);
    __syncwarp();
    sums.template add<true>(slabs[warp][0], slabs[warp][1], filters_left, taps_left, kWarp);
    __syncwarp();
  }

  const auto totals_of = [&](int own) { return reinterpret_cast<float*>(slabs[own]); };
  static_assert(sizeof(slabs[0]) >= sizeof(float) * kHeight * kSumsPitch);
  sums.store(totals_of(warp));
  __syncthreads();
  for (int row = warp; row < math::smaller(filters_left, kHeight); row += kWarps) {
    if (lane >= math::smaller<i64>(taps_left, kHeight)) break;
    float total = 0.0F;
    for (int own = 0; own < kWarps; ++own) total += totals_of(own)[row * kSumsPitch + lane];
    parts.set((i64{split} * filters + first_filter + row) * patches.taps + first_tap + lane, total);
  }
}

/// Adds up the rows of [splits, count]. A block takes 8 columns.
__global__ void __launch_bounds__(kThreads)
    add_parts_kernel(const float* parts, i64 splits, i64 count, rows::Floats result) {
  __shared__ float shares[kWarp][kWarps + 1];
  const i64 first = i64{blockIdx.x} * kWarps;
  begin_kernel();
  const unsigned column = threadIdx.x % kWarps;
  float total = 0.0F;
#pragma unroll 8
  for (i64 split = threadIdx.x / kWarps; split < splits; split += kWarp)
    total += first + column < count ? parts[split * count + first + column] : 0.0F;
  shares[threadIdx.x / kWarps][column] = total;
  __syncthreads();
  total = shares[threadIdx.x % kWarp][threadIdx.x / kWarp];
  for (int mask = 1; mask < kWarp; mask *= 2) total += __shfl_xor_sync(0xFFFFFFFFU, total, mask);
  const i64 own = first + threadIdx.x / kWarp;
  if (threadIdx.x % kWarp == 0 && own < count) result.set(own, total);
}

template <class T>
void correlate(const ConvolutionJob& job, const Patches& patches, const Stream& stream) {
  constexpr i64 kBlocksWanted = 512;
  constexpr i64 kHeight = Slab<T>::kHeight;
  const i64 squares = math::ceil_div<i64>(job.filters, kHeight) * math::ceil_div(patches.taps, kHeight);
  const i64 turns = math::ceil_div<i64>(patches.positions, kThreads);
  const i64 splits = math::ceil_div(turns, math::ceil_div(turns, std::max<i64>(kBlocksWanted / squares, 1)));
  const i64 count = job.filters * patches.taps;
  const Tensor parts = scratch(splits > 1 ? splits * count * size_of(DType::F32) : 0, stream.device());
  launch(correlate_kernel<T>, squares * splits, stream, patches, static_cast<const T*>(job.first),
         static_cast<const T*>(job.second), job.filters, static_cast<unsigned>(splits),
         splits > 1 ? rows::Floats{parts.raw_data(), false} : job.result);
  if (splits == 1) return;
  launch(add_parts_kernel, math::ceil_div<i64>(count, kWarps), stream,
         static_cast<const float*>(parts.raw_data()), splits, count, job.result);
}

}  // namespace

void run(const ConvolutionJob& job, const Stream& stream) {
  const Patches patches = Patches::of(job);
  with_float_type(job.dtype, [&]<class T>(T) {
    if (job.gives == rows::Convolved::Weight) return correlate<T>(job, patches, stream);
    const i32 outputs = patches.backwards ? job.window.channels : job.filters;
    launch(convolve_kernel<T>,
           math::ceil_div<i64>(patches.positions, kThreads) * math::ceil_div(outputs, Slab<T>::kHeight),
           stream, patches, static_cast<const T*>(job.first), static_cast<const T*>(job.second),
           static_cast<const T*>(job.bias), outputs, static_cast<T*>(job.result.data));
  });
}

}  // namespace hl::cuda
