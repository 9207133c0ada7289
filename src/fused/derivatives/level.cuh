// A hidden level in a block's registers. A warp has 8 points and some tiles of 16 features, laid out as the
// result of a tensor-core product: a lane has two features of two points in each tile. It has all their
// channels, so an activation and its derivatives need nothing from another lane.
#pragma once

#include "fused/common/tile.cuh"
#include "fused/derivatives/plan.hpp"

namespace hl::fused::derivatives {

constexpr int kChannels = kPlan.channels;
constexpr int kPoints = kPlan.points();
constexpr int kPointTiles = kPlan.point_tiles;
constexpr int kGroups = kPlan.groups();
constexpr int kThreads = kPlan.threads();
constexpr int kWidest = kPlan.widest();
constexpr u32 kValueChannels = kPlan.value_channels;

template <Plan::Region kRegion>
HL_DEVICE float* shared() {
  constexpr int kStart = kPlan.start(kRegion);
  return reinterpret_cast<float*>(shared_memory()) + kStart;
}

HL_DEVICE bool is_value(int channel) { return (kValueChannels >> channel & 1U) != 0; }

// Neighbouring warps share their features, so that those which a narrow level keeps busy have a scheduler
// each.
HL_DEVICE int point_tile() { return warp() % kPointTiles; }
HL_DEVICE int group() { return warp() / kPointTiles; }

// The lane's first point and first feature. Its others lie at constant distances, which cost no registers.
HL_DEVICE int own_point() { return kTilePoints * point_tile() + lane_column(); }
HL_DEVICE int own_feature() { return kTile * group() + lane_row(); }

template <int kLevel>
struct Level {
  static constexpr int kTiles = kPlan.tiles(kLevel);
  static constexpr int kWarpTiles = kPlan.warp_tiles(kLevel);

  float at[kWarpTiles][2][2][kChannels];  ///< [tile][feature][point][channel]

  /// In features, from the warp's first tile.
  HL_DEVICE static int distance_of(int tile) { return kTile * kGroups * tile; }
  HL_DEVICE static bool has(int tile) {
    return (tile + 1) * kGroups <= kTiles || group() + tile * kGroups < kTiles;
  }

  /// Calls `body(tile, half, distance)` for each of the lane's features, that far from its first.
  template <class Body>
  HL_DEVICE static void for_features(Body body) {
#pragma unroll
    for (int tile = 0; tile < kWarpTiles; ++tile) {
      if (!has(tile)) continue;
#pragma unroll
      for (int half = 0; half < 2; ++half) body(tile, half, distance_of(tile) + 8 * half);
    }
  }

  /// Calls `body(tile, half, which)` for each of the lane's features and points.
  template <class Body>
  HL_DEVICE static void for_elements(Body body) {
    for_features([&](int tile, int half, int /*distance*/) {
      body(tile, half, 0);
      body(tile, half, 1);
    });
  }

  /// Turns what a layer gave into what the activation keeps.
  HL_DEVICE void keep() {
    for_elements([&](int tile, int half, int which) { Activation<kLevel>::keep(at[tile][half][which]); });
  }

  /// The next layer's input, from what is kept.
  [[nodiscard]] HL_DEVICE Level activated() const {
    Level y{};
    for_elements([&](int tile, int half, int which) {
      Activation<kLevel>::forward(at[tile][half][which], y.at[tile][half][which]);
    });
    return y;
  }

  /// Takes a gradient back through the activation.
  HL_DEVICE void pass_back(Level& gradient) const {
    for_elements([&](int tile, int half, int which) {
      Activation<kLevel>::backward(at[tile][half][which], gradient.at[tile][half][which]);
    });
  }

  /// Keeps the compiler from holding on to what it computed from these numbers, which would take registers.
  HL_DEVICE void forget_results() {
    for_elements([&](int tile, int half, int which) {
#pragma unroll
      for (float& number : at[tile][half][which]) compute_now(number);
    });
  }
};

}  // namespace hl::fused::derivatives
