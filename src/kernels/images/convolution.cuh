// A convolution and its two gradients in bf16, compiled for one kWindow and kFilters. A warp gathers a chunk
// of the patches at 32 neighbouring positions into shared memory, and multiplies it there: by the weight, or,
// for the weight's gradient, by the gradient of the features at the same positions.
#pragma once

#include "fused/common/tile.cuh"
#include "kernels/cuda/overlap.cuh"
#include "kernels/images/plan.hpp"

namespace hl::images {

using cuda::begin_kernel;
using fused::kTile;
using fused::kWarp;
using fused::lane;
using fused::Tile;
using fused::TileSums;
using fused::warp;
using math::u16;
using math::u32;
using math::u64;

constexpr int kWarps = kThreads / kWarp;
constexpr int kTaps = static_cast<int>(kWindow.taps());

/// bf16 in shared memory. The padding spreads a column over the banks.
template <int kRows, int kColumns>
struct alignas(16) Slab {
  u16 at[kRows][kColumns + 8];

  /// Writes this lane's row.
  HL_DEVICE void store(const u32 (&elements)[kColumns]) {
#pragma unroll
    for (int i = 0; i < kColumns; i += 8) {
      const auto pair = [&](int j) { return __byte_perm(elements[i + j], elements[i + j + 1], 0x5410); };
      *reinterpret_cast<uint4*>(&at[lane()][i]) = {pair(0), pair(2), pair(4), pair(6)};
    }
  }
  [[nodiscard]] HL_DEVICE Tile tile(int row, int column) const {
    return fused::load_quarters<false>(
        fused::shared_address(&at[row * kTile + lane() % 16][column * kTile + lane() / 16 * 8]));
  }
  [[nodiscard]] HL_DEVICE Tile transposed_tile(int row, int column) const {
    return fused::load_quarters<true>(fused::shared_address(
        &at[row * kTile + lane() % 8 + lane() / 16 * 8][column * kTile + (lane() & 8)]));
  }
};

/// A thread's row of the patches.
template <bool kBackwards>
class PatchRow {
 public:
  static constexpr Patches kPatches{kWindow, kFilters, kBackwards};
  static constexpr int kPlanes = kPatches.planes(), kOutputs = kPatches.outputs();
  static constexpr int kChunkPlanes = kPatches.chunk_planes(), kChunks = kPatches.chunks();
  static constexpr int kGroup = kPatches.group_size(), kGroups = kPatches.groups();
  static constexpr int kColumns = kChunkPlanes * kTaps, kWidth = math::round_up(kColumns, kTile);
  static constexpr u64 kPositions = kPatches.positions(), kInPlane = kPatches.in_plane();

  /// Past the last image it is all zeros.
  HL_DEVICE PatchRow(const u16* source, u64 position, u64 images)
      : source_(source + position / kPositions * kPlanes * kInPlane) {
    constexpr rows::Slide kDown = kWindow.down;
    constexpr rows::Slide kAcross = kWindow.across;
    constexpr u32 kInLine = kBackwards ? kAcross.pixels : kAcross.stops();
    constexpr i32 kInSourceLine = kBackwards ? kAcross.stops() : kAcross.pixels;
    const auto own = static_cast<u32>(position % kPositions);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const i32 y = seen(kDown, static_cast<i32>(own / kInLine), tap / kAcross.taps);
      const i32 x = seen(kAcross, static_cast<i32>(own % kInLine), tap % kAcross.taps);
      offsets_[tap] = position < images * kPositions && y >= 0 && x >= 0 ? y * kInSourceLine + x : -1;
    }
  }

  HL_DEVICE void load(int chunk, u32 (&elements)[kWidth]) const {
    for (u32& element : elements) element = 0;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const u16* from = source_ + chunk * (kChunkPlanes * kInPlane) + offsets_[tap];
#pragma unroll
      for (int plane = 0; plane < kChunkPlanes; ++plane) {
        if (offsets_[tap] >= 0) elements[plane * kTaps + tap] = from[plane * kInPlane];
      }
    }
  }

  /// Where [images, outputs, positions] has a position of its first output.
  HL_DEVICE static u64 offset_of(u64 position) {
    return position / kPositions * kOutputs * kPositions + position % kPositions;
  }

 private:
  /// Along one side: what a tap sees of the source, or something negative.
  HL_DEVICE static i32 seen(rows::Slide slide, i32 from, i32 tap) {
    if constexpr (!kBackwards)
      return slide.first_pixel(from) + tap < slide.pixels ? slide.first_pixel(from) + tap : -1;
    const i32 start = from + slide.padding - tap;
    return start % slide.stride == 0 && start / slide.stride < slide.stops() ? start / slide.stride : -1;
  }

  const u16* source_;
  i32 offsets_[kTaps];  ///< In a plane; negative in the padding.
};

/// Stores a warp's sums of [outputs, its 32 positions].
template <class Row>
HL_DEVICE void store_outputs(const Arguments& arguments, const TileSums (&sums)[Row::kGroup / kTile][2],
                             int first_output, u64 first_position) {
  auto* const result = static_cast<u16*>(arguments.result.data);
  const u64 positions = arguments.images * Row::kPositions;
#pragma unroll
  for (int row = 0; row < Row::kGroup; row += 8) {
    const int output = first_output + row + fused::lane_row();
    if (output >= Row::kOutputs) break;
    const float bias = arguments.bias != nullptr ? math::widen(arguments.bias[output]) : 0.0F;
    const auto finished = [&](float sum) {
      return arguments.relu ? math::rectified(sum + bias) : sum + bias;
    };
#pragma unroll
    for (int column = 0; column < kWarp; column += 8) {
      const float* own = sums[row / kTile][column / kTile].half[column / 8 % 2].at + row % kTile / 4;
      const u32 pair = fused::round_pair(finished(own[0]), finished(own[1]));
      const u64 position = first_position + column + fused::lane_column();
      u16* const plane = result + output * Row::kPositions;
      if constexpr (Row::kPositions % 2 == 0) {
        if (position < positions) *reinterpret_cast<u32*>(plane + Row::offset_of(position)) = pair;
      } else {
        for (int i = 0; i < 2; ++i) {
          if (position + i < positions)
            plane[Row::offset_of(position + i)] = static_cast<u16>(pair >> 16 * i);
        }
      }
    }
  }
}

/// The features, or the images' gradient. A block makes a group of outputs at its positions.
template <bool kBackwards>
HL_DEVICE void convolve(const Arguments& arguments) {
  using Row = PatchRow<kBackwards>;
  constexpr int kOwnWeights = Row::kGroup * Row::kWidth / kThreads;
  __shared__ Slab<kWarp, Row::kWidth> patches[kWarps];
  __shared__ Slab<Row::kGroup, Row::kWidth> weights;
  const auto first_output = static_cast<int>(blockIdx.x % Row::kGroups * Row::kGroup);
  const u64 position = u64{blockIdx.x / Row::kGroups} * kThreads + threadIdx.x;
  const Row own(arguments.first, position, arguments.images);
  // A thread copies the same few columns of every eighth row of the weights.
  const auto row_of = [](int i) {
    return threadIdx.x / kTile + i / (Row::kWidth / kTile) * (kThreads / kTile);
  };
  const auto column_of = [](int i) { return threadIdx.x % kTile + i % (Row::kWidth / kTile) * kTile; };
  begin_kernel();

  TileSums sums[Row::kGroup / kTile][2]{};
#pragma unroll 1
  for (int chunk = 0; chunk < Row::kChunks; ++chunk) {
    constexpr u64 kFilterStride = u64{kTaps} * kWindow.channels;
    constexpr u64 kPlaneStride = kBackwards ? kFilterStride : kTaps;
    constexpr u64 kOutputStride = kBackwards ? kTaps : kFilterStride;
    u32 own_weights[kOwnWeights]{};
    const u16* const corner =
        arguments.second + first_output * kOutputStride + chunk * kPlaneStride * Row::kChunkPlanes;
#pragma unroll
    for (int i = 0; i < kOwnWeights; ++i) {
      const u32 column = column_of(i);
      if (column < Row::kColumns && first_output + row_of(i) < Row::kOutputs)
        own_weights[i] = corner[row_of(i) * kOutputStride + column / kTaps * kPlaneStride + column % kTaps];
    }
    u32 elements[Row::kWidth];
    own.load(chunk, elements);
    if (chunk > 0) __syncthreads();
    patches[warp()].store(elements);
#pragma unroll
    for (int i = 0; i < kOwnWeights; ++i)
      weights.at[row_of(i)][column_of(i)] = static_cast<u16>(own_weights[i]);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Row::kWidth / kTile; ++k) {
      const Tile gathered[2]{patches[warp()].tile(0, k), patches[warp()].tile(1, k)};
#pragma unroll
      for (int row = 0; row < Row::kGroup / kTile; ++row) {
        const Tile factor = weights.tile(row, k);
        for (int column = 0; column < 2; ++column) sums[row][column].add_product(factor, gathered[column]);
      }
    }
  }
  store_outputs<Row>(arguments, sums, first_output, position - lane());
}

extern "C" __global__ void __launch_bounds__(kThreads, 3)
    make_features(const __grid_constant__ Arguments arguments) {
  convolve<false>(arguments);
}
extern "C" __global__ void __launch_bounds__(kThreads, 3)
    make_images(const __grid_constant__ Arguments arguments) {
  convolve<true>(arguments);
}

constexpr i64 kWeights = i64{kFilters} * kWindow.channels * kTaps;

/// A block takes a group of filters, a chunk, and one split of the positions.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    make_weight(const __grid_constant__ Arguments arguments) {
  using Row = PatchRow<false>;
  constexpr int kDown = Row::kGroup / kTile;
  constexpr int kAcross = Row::kWidth / kTile;
  __shared__ union {
    struct {
      Slab<kWarp, Row::kGroup> features;
      Slab<kWarp, Row::kWidth> patches;
    } slabs[kWarps];
    float totals[kWarps][Row::kGroup][Row::kWidth + 8];
  } shared;
  const auto first_filter = static_cast<int>(blockIdx.x % Row::kGroups * Row::kGroup);
  const auto chunk = static_cast<int>(blockIdx.x / Row::kGroups % Row::kChunks);
  const u64 split = blockIdx.x / Row::kGroups / Row::kChunks;
  const u64 positions = arguments.images * Row::kPositions;
  begin_kernel();

  TileSums sums[kDown][kAcross]{};
  auto& own = shared.slabs[warp()];
#pragma unroll 1
  for (u64 first = split * kThreads; first < positions;
       first += static_cast<u64>(arguments.splits) * kThreads) {
    const u64 position = first + threadIdx.x;
    const u16* const from = arguments.second + Row::offset_of(position) + first_filter * Row::kPositions;
    u32 features[Row::kGroup]{};
#pragma unroll
    for (int i = 0; i < Row::kGroup; ++i) {
      if (position < positions && (kFilters % Row::kGroup == 0 || first_filter + i < kFilters))
        features[i] = from[i * Row::kPositions];
    }
    u32 elements[Row::kWidth];
    Row(arguments.first, position, arguments.images).load(chunk, elements);
    own.features.store(features);
    own.patches.store(elements);
    __syncwarp();
#pragma unroll
    for (int k = 0; k < kWarp / kTile; ++k) {
      Tile factors[kDown];
      for (int row = 0; row < kDown; ++row) factors[row] = own.features.transposed_tile(k, row);
#pragma unroll
      for (int column = 0; column < kAcross; ++column) {
        const Tile gathered = own.patches.transposed_tile(k, column);
        for (int row = 0; row < kDown; ++row) sums[row][column].add_product(factors[row], gathered);
      }
    }
    __syncwarp();
  }

  __syncthreads();
#pragma unroll
  for (int i = 0; i < kDown * kAcross * 8; ++i) {
    const int row = i / 8 / kAcross;
    const int column = i / 8 % kAcross;
    shared.totals[warp()][row * kTile + TileSums::row(i % 8)][column * kTile + TileSums::column(i % 8)] =
        sums[row][column][i % 8];
  }
  __syncthreads();
  const rows::Floats to =
      arguments.splits > 1 ? rows::Floats{arguments.parts + split * kWeights, false} : arguments.result;
  for (u32 i = threadIdx.x; i < Row::kGroup * Row::kColumns; i += kThreads) {
    const i64 filter = first_filter + i / Row::kColumns;
    float total = 0.0F;
    for (const auto& of_warp : shared.totals) total += of_warp[i / Row::kColumns][i % Row::kColumns];
    if (filter < kFilters) to.set((filter * Row::kChunks + chunk) * Row::kColumns + i % Row::kColumns, total);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    add_splits(const __grid_constant__ Arguments arguments) {
  __shared__ float of_warp[kWarps][kAddedTogether];
  const i64 element = i64{blockIdx.x} * kAddedTogether + threadIdx.x % kAddedTogether;
  begin_kernel();
  float total = 0.0F;
  if (element < kWeights) {
#pragma unroll 16
    for (i64 split = threadIdx.x / kAddedTogether; split < arguments.splits;
         split += kThreads / kAddedTogether)
      total += arguments.parts[split * kWeights + element];
  }
  total = fused::sum_across_lanes<kAddedTogether, kWarp>(total);
  if (lane() < kAddedTogether) of_warp[warp()][lane()] = total;
  __syncthreads();
  if (threadIdx.x >= kAddedTogether || element >= kWeights) return;
  for (int other = 1; other < kWarps; ++other) total += of_warp[other][lane()];
  arguments.result.set(element, total);
}

}  // namespace hl::images
