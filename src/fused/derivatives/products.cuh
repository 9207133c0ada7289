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
  float* own = buffer + own_point() * kLevelStride + own_feature();
  level.for_features([&](int tile, int half, int distance) {
#pragma unroll
    for (int i = 0; i < 2 * kChannels; ++i) {
      own[(i / 2 * kPoints + i % 2) * kLevelStride + distance] =
          rounded_to_tf32(level.at[tile][half][i % 2][i / 2]);
    }
  });
}

template <int kLayer>
class InnerLayer {
 public:
  /// The whole block copies the weights to shared memory, and pads them with zeros. It calls `meanwhile`
  /// once, while the first of them are on their way.
  template <class Work>
  HL_DEVICE static void load_weights(const float* parameters, Work meanwhile) {
    constexpr int kRowPacks = kInputTiles * kTile / 4;
    constexpr int kPacks = kOutputTiles * kTile * kRowPacks;
    constexpr int kEach = ceil_div(kPacks, kThreads);
    constexpr int kInFlight = math::smaller(kEach, 8);
    static_for<0, ceil_div(kEach, kInFlight)>([&](auto round) {
      constexpr int kFirst = decltype(round)::value * kInFlight;
      constexpr int kCount = math::smaller(kInFlight, kEach - kFirst);
      // Threads past the end repeat the last four, and store nothing.
      const auto is_left = [&](int i) {
        return (kFirst + i + 1) * kThreads <= kPacks || (kFirst + i) * kThreads + threadIdx.x < kPacks;
      };
      const auto pack_at = [&](int i) -> u32 {
        return is_left(i) ? (kFirst + i) * kThreads + threadIdx.x : kPacks - 1;
      };
      StripSums packs[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        packs[i] = load_four(parameters, pack_at(i) / kRowPacks, pack_at(i) % kRowPacks * 4);
      if constexpr (kFirst == 0) meanwhile();
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        for (float& weight : packs[i].at) weight = rounded_to_tf32(weight);
        float* to = weights() + stored_row(pack_at(i) / kRowPacks) * kStride + pack_at(i) % kRowPacks * 4;
        if (is_left(i)) *reinterpret_cast<StripSums*>(to) = packs[i];
      }
    });
  }

  /// Adds the weights times the level in the buffer.
  HL_DEVICE static void forward(const float* inputs, Level<kLayer + 1>& sums) {
    const u32 row = shared_address(weights() + (kTile * group() + stored_row(lane() % kTile)) * kStride +
                                   lane() / kTile * 4);
    multiply<kInputTiles>(inputs, sums, [&](int distance, int step) {
      return load_quarters<false>(row + 4 * (distance * kStride + step));
    });
  }

  /// Adds the transposed weights times the level in the buffer.
  HL_DEVICE static void backward(const float* deltas, Level<kLayer>& sums) {
    const u32* corner = reinterpret_cast<const u32*>(weights()) + lane_column() * kStride + own_feature();
    multiply<kOutputTiles>(deltas, sums, [&](int distance, int step) {
      const u32* own = corner + (step * kStride + distance);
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
  HL_DEVICE static u32 stored_row(u32 output) {
    return (output & ~7U) | (output & 3U) << 1U | (output & 4U) >> 2U;
  }

  HL_DEVICE static Tile two_by_two(const float* corner) {
    const Strip top = *reinterpret_cast<const Strip*>(corner);
    const Strip bottom = *reinterpret_cast<const Strip*>(corner + kLevelStride);
    return {{top.at[0], top.at[1], bottom.at[0], bottom.at[1]}};
  }

  /// For a place within the layer's tiles.
  HL_DEVICE static bool is_inside(u32 output, u32 input) {
    return (kOutputs % kTile == 0 || output < kOutputs) && (kInputs % kTile == 0 || input < kInputs);
  }

  // These two take four neighbours of the layer's matrix in a flat buffer, as far as it reaches.

  HL_DEVICE static StripSums load_four(const float* flat, u32 output, u32 input) {
    const float* from = flat + kOffset + (output * kInputs + input);
    StripSums four{};
    if constexpr (kInputs % 4 == 0) {
      if (is_inside(output, input))
        four = math::bit_cast<StripSums>(load_fresh(reinterpret_cast<const float4*>(from)));
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (is_inside(output, input + i)) four.at[i] = load_fresh(from + i);
      }
    }
    return four;
  }

  HL_DEVICE static void store_four(float* flat, u32 output, u32 input, const StripSums& four) {
    float* to = flat + kOffset + (output * kInputs + input);
    if constexpr (kInputs % 4 == 0) {
      if (is_inside(output, input)) *reinterpret_cast<StripSums*>(to) = four;
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (is_inside(output, input + i)) to[i] = four.at[i];
      }
    }
  }

  /// `weights_at(distance, step)` gives the weights for one of the warp's tiles and 8 steps of the sum.
  template <int kDepth, int kLevel, class WeightsAt>
  HL_DEVICE static void multiply(const float* buffer, Level<kLevel>& sums, WeightsAt weights_at) {
    constexpr int kWarpTiles = Level<kLevel>::kWarpTiles;
    if (!sums.has(0)) return;
    const u32 row =
        shared_address(buffer + (kTilePoints * point_tile() + lane() % 8) * kLevelStride + lane() / 8 * 4);
#pragma unroll 1
    for (int step = 0; step < kDepth * kTile; step += kTile) {
      Tile a[kWarpTiles][2]{};
#pragma unroll
      for (int i = 0; i < 2 * kWarpTiles; ++i) {
        if (sums.has(i / 2)) a[i / 2][i % 2] = weights_at(sums.distance_of(i / 2), step + 8 * (i % 2));
      }
#pragma unroll
      for (int channel = 0; channel < kChannels; ++channel) {
        const Tile b = load_quarters<false>(row + 4 * (channel * kPoints * kLevelStride + step));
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
