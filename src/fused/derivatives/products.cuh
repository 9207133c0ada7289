// The layers between hidden levels, on tensor cores in tf32. Both operands come from shared memory, where
// they lie rounded, with a feature in each column: the weights have a row for each output, and a level has
// one for each channel of each point.
//
// A product reads a matrix either along its rows, with ldmatrix, or across them. Across, a lane takes two
// neighbouring rows as its two steps of the sum, which keeps the lanes on different banks. Within each eight,
// the weights' rows are stored in the order that makes up for this.
#pragma once

#include "fused/derivatives/level.cuh"

namespace hl::fused::derivatives {

constexpr int kLevelStride = kPlan.level_stride();
constexpr int kLevelFloats = kPlan.level_floats();

/// To the nearest. Tensor cores would cut the other bits off, which makes every product a little too small.
HL_DEVICE float rounded_to_tf32(float x) {
  u32 bits = 0;
  if constexpr (kHopper) {  // NOLINT(bugprone-branch-clone): the instructions differ.
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  } else {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  }
  return __uint_as_float(bits);
}

/// Adds a 16 by 8 matrix times an 8 by 8 one to the sums of a lane's top and bottom rows.
HL_DEVICE void add_product(float& top_left, float& top_right, float& bottom_left, float& bottom_right,
                           const Tile& a, Strip b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(top_left), "+f"(top_right), "+f"(bottom_left), "+f"(bottom_right)
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[0]), "r"(b.at[1]));
}

HL_DEVICE float* level_buffer(int which) { return shared<Plan::Levels>() + which * kLevelFloats; }

template <int kLevel>
HL_DEVICE void store(float* buffer, const Level<kLevel>& level) {
  level.for_features([&](int tile, int half, int feature) {
#pragma unroll
    for (int i = 0; i < 2 * kChannels; ++i) {
      buffer[(i / 2 * kPoints + own_point(i % 2)) * kLevelStride + feature] =
          rounded_to_tf32(level.at[tile][half][i % 2][i / 2]);
    }
  });
}

template <int kLayer>
class InnerLayer {
 public:
  /// The whole block copies the weights to shared memory, and pads them with zeros.
  HL_DEVICE static void load_weights(const float* parameters) {
    constexpr int kRowPacks = kInputTiles * kTile / 4;
    constexpr int kPacks = kOutputTiles * kTile * kRowPacks;
    constexpr int kInFlight = math::smaller(ceil_div(kPacks, kThreads), 8);
#pragma unroll 1
    for (int first = 0; first < kPacks; first += kInFlight * kThreads) {
      const auto pack_at = [&](int i) { return first + i * kThreads + static_cast<int>(threadIdx.x); };
      StripSums packs[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        packs[i] = load_four(parameters, pack_at(i) / kRowPacks, pack_at(i) % kRowPacks * 4);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (pack_at(i) >= kPacks) continue;
        for (float& weight : packs[i].at) weight = rounded_to_tf32(weight);
        *reinterpret_cast<StripSums*>(weights() + stored_row(pack_at(i) / kRowPacks) * kStride +
                                      pack_at(i) % kRowPacks * 4) = packs[i];
      }
    }
  }

  /// Adds the weights times the level in the buffer.
  HL_DEVICE static void forward(const float* inputs, Level<kLayer + 1>& sums) {
    const float* row = weights() + stored_row(lane() % kTile) * kStride + lane() / kTile * 4;
    multiply<kInputTiles>(inputs, sums, [&](int feature, int step) {
      return load_quarters<false>(shared_address(row + feature * kStride + step));
    });
  }

  /// Adds the transposed weights times the level in the buffer.
  HL_DEVICE static void backward(const float* deltas, Level<kLayer>& sums) {
    const u32* corner = reinterpret_cast<const u32*>(weights()) + lane_column() * kStride + lane_row();
    multiply<kOutputTiles>(deltas, sums, [&](int feature, int step) {
      const u32* own = corner + step * kStride + feature;
      return Tile{{own[0], own[8], own[kStride], own[kStride + 8]}};
    });
  }

  /// Gives the block's `gradients` those of the weights, from all channels of all its points. A warp takes a
  /// patch of tiles at a time, of which each lane has two neighbouring rows and four neighbouring columns.
  HL_DEVICE static void add_gradient(const float* deltas, const float* inputs, float* gradients,
                                     bool is_first) {
    constexpr int kWarps = kThreads / kWarp;
    constexpr int kSpan = kInputTiles % 2 == 0 && kInputTiles * kOutputTiles >= 2 * kWarps ? 2 : 1;
    constexpr int kRowPatches = kInputTiles / kSpan;
#pragma unroll 1
    for (int patch = warp(); patch < kOutputTiles * kRowPatches; patch += kWarps) {
      const int output = patch / kRowPatches * kTile + 2 * lane_row();
      const int first_input = patch % kRowPatches * kSpan * kTile;
      const auto input_at = [&](int tile) { return first_input + tile * kTile + 2 * lane_column(); };
      StripSums before[kSpan][2]{};
#pragma unroll
      for (int i = 0; i < 2 * kSpan; ++i) {
        if (!is_first) before[i / 2][i % 2] = load_four(gradients, output + i % 2, input_at(i / 2));
      }
      StripSums sums[kSpan][2]{};
      const float* left = deltas + lane_column() * kLevelStride + output;
      const float* right = inputs + lane_column() * kLevelStride + first_input + 2 * lane_row();
#pragma unroll 4
      for (int row = 0; row < kChannels * kPoints; row += 8) {
        const Tile a = two_by_two(left + row * kLevelStride);
#pragma unroll
        for (int tile = 0; tile < kSpan; ++tile) {
          const Tile b = two_by_two(right + row * kLevelStride + tile * kTile);
          float* top = sums[tile][0].at;
          float* bottom = sums[tile][1].at;
#pragma unroll
          for (int odd = 0; odd < 2; ++odd)
            add_product(top[odd], top[odd + 2], bottom[odd], bottom[odd + 2], a, b.rows(odd));
        }
      }
#pragma unroll
      for (int i = 0; i < 2 * kSpan; ++i) {
        sums[i / 2][i % 2].add(before[i / 2][i % 2]);
        store_four(gradients, output + i % 2, input_at(i / 2), sums[i / 2][i % 2]);
      }
    }
  }

 private:
  static constexpr int kInputs = kPlan.widths[kLayer];
  static constexpr int kOutputs = kPlan.widths[kLayer + 1];
  static constexpr int kInputTiles = kPlan.tiles(kLayer);
  static constexpr int kOutputTiles = kPlan.tiles(kLayer + 1);
  static constexpr int kStride = kPlan.weight_stride(kLayer);
  static constexpr int kOffset = kPlan.weight_offset[kLayer];
  static constexpr int kStart = kPlan.keeps_weights ? kPlan.weight_room(kLayer) : 0;

  HL_DEVICE static float* weights() { return shared<Plan::Weights>() + kStart; }
  HL_DEVICE static int stored_row(int output) {
    return (output & ~7) | (output & 3) << 1 | (output & 4) >> 2;
  }

  HL_DEVICE static Tile two_by_two(const float* corner) {
    const Strip top = *reinterpret_cast<const Strip*>(corner);
    const Strip bottom = *reinterpret_cast<const Strip*>(corner + kLevelStride);
    return {{top.at[0], top.at[1], bottom.at[0], bottom.at[1]}};
  }

  // These two take four neighbours of the layer's matrix in a flat buffer, as far as it reaches.

  HL_DEVICE static StripSums load_four(const float* flat, int output, int input) {
    const float* from = flat + kOffset + output * kInputs + input;
    StripSums four{};
    if constexpr (kInputs % 4 == 0) {
      if (output < kOutputs && input < kInputs)
        four = math::bit_cast<StripSums>(load_fresh(reinterpret_cast<const float4*>(from)));
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (output < kOutputs && input + i < kInputs) four.at[i] = load_fresh(from + i);
      }
    }
    return four;
  }

  HL_DEVICE static void store_four(float* flat, int output, int input, const StripSums& four) {
    float* to = flat + kOffset + output * kInputs + input;
    if constexpr (kInputs % 4 == 0) {
      if (output < kOutputs && input < kInputs) *reinterpret_cast<StripSums*>(to) = four;
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (output < kOutputs && input + i < kInputs) to[i] = four.at[i];
      }
    }
  }

  /// `weights_at(feature, step)` gives the weights for 16 features and 8 steps of the sum.
  template <int kDepth, int kLevel, class WeightsAt>
  HL_DEVICE static void multiply(const float* buffer, Level<kLevel>& sums, WeightsAt weights_at) {
    constexpr int kWarpTiles = Level<kLevel>::kWarpTiles;
    if (!sums.has(0)) return;
    const float* row = buffer + (kTilePoints * point_tile() + lane() % 8) * kLevelStride + lane() / 8 * 4;
#pragma unroll 2
    for (int step = 0; step < kDepth * kTile; step += kTile) {
      Tile a[kWarpTiles][2]{};
#pragma unroll
      for (int i = 0; i < 2 * kWarpTiles; ++i) {
        if (sums.has(i / 2)) a[i / 2][i % 2] = weights_at(sums.first_feature(i / 2), step + 8 * (i % 2));
      }
#pragma unroll
      for (int channel = 0; channel < kChannels; ++channel) {
        const Tile b = load_quarters<false>(shared_address(row + channel * kPoints * kLevelStride + step));
#pragma unroll
        for (int i = 0; i < 2 * kWarpTiles; ++i) {
          const int tile = i % kWarpTiles;
          const int half = i / kWarpTiles;
          auto& own = sums.at[tile];
          add_product(own[0][0][channel], own[0][1][channel], own[1][0][channel], own[1][1][channel],
                      a[tile][half], {{b.at[2 * half], b.at[2 * half + 1]}});
        }
      }
    }
  }
};

}  // namespace hl::fused::derivatives
