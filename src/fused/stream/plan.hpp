// What the host and the stream schedule's kernels agree on.
#pragma once

#include "fused/common/plan.hpp"

namespace hl::fused {

/// A ring's mailboxes lie before its slots.
constexpr int kRingAt = 128;
/// As many as fit in an sm_90's shared memory, and have mailboxes.
HL_FUNCTION constexpr int ring_slots(int slot_bytes) {
  return math::smaller((227 * 1024 - kRingAt) / slot_bytes, kRingAt / 16);
}

/// Where the weights pass through a ring, the carriers save every level and delta in global memory, by bands
/// of a group's rows. In the kernel that follows, a block takes a patch of one layer's gradient and a part of
/// the bands.
struct GradientPlan {
  static constexpr int kWarps = 2 * kGroupWarps;  ///< Each has a tile of the patch's height.
  static constexpr int kWidest = 16;              ///< In tiles.
  static constexpr int kBandRows = kGroupWarps * kTile;
  static constexpr int kBandTileBytes = kGroupWarps * kTileBytes;
  /// A slot of its ring has a band of the patch's deltas, eight columns of ones, and the inputs.
  static constexpr int kOnesAt = kWarps * kBandTileBytes;
  static constexpr int kInputsAt = kOnesAt + kBandTileBytes / 2;
  static constexpr int kSlotBytes = kInputsAt + kWidest * kBandTileBytes;
  static constexpr int kSharedBytes = kRingAt + ring_slots(kSlotBytes) * kSlotBytes;

  Network network;

  [[nodiscard]] HL_FUNCTION constexpr int band_bytes() const {
    return network.saved_tiles() * kBandTileBytes;
  }
  /// The patches side by side in a layer.
  [[nodiscard]] HL_FUNCTION constexpr int across(int layer) const {
    return ceil_div(network.tiles(layer), kWidest);
  }
  [[nodiscard]] HL_FUNCTION constexpr int patches_below(int layer) const {
    int total = 0;
    for (int i = 0; i < layer; ++i) total += ceil_div(network.tiles(i + 1), kWarps) * across(i);
    return total;
  }
  [[nodiscard]] HL_FUNCTION constexpr int patches() const { return patches_below(network.layers); }
};

/// The stream schedule: each warp takes `stack` * 16 rows at a time.
struct StreamPlan {
  Network network;
  bool trains;
  int warps;
  int stack;
  int blocks_per_multiprocessor;
  bool by_groups = false;     ///< Otherwise each warp makes its own products.
  int learners = 0;           ///< Further warps, which hold the gradients if groups make them.
  bool keeps_values = false;  ///< For the way back, in registers. Otherwise it reads them from memory.
  bool holds_weights = true;  ///< Otherwise they pass through a ring. See GradientPlan.

  [[nodiscard]] HL_FUNCTION constexpr int rows() const { return warps * stack * kTile; }
  [[nodiscard]] HL_FUNCTION constexpr int all_warps() const { return warps + learners; }
  /// Those of the update kernel, which add up the parts of one tile's gradient.
  [[nodiscard]] HL_FUNCTION constexpr int gather_warps() const {
    constexpr int kWarpsInOneWave = 2048;
    int count = 16;
    while (count > 1 && count * network.matrix_tiles() > kWarpsInOneWave) count /= 2;
    return count;
  }
  /// Whether a layer's products make their results in memory, and then read them back.
  [[nodiscard]] HL_FUNCTION constexpr bool works_in_memory(int layer) const {
    constexpr int kMostTilesInRegisters = 44;
    return trains && !holds_weights && layer + 1 < network.layers &&
           network.tiles(layer) + network.tiles(layer + 1) > kMostTilesInRegisters;
  }

  /// A group's product is 64 high, so it makes the gradient of a few outputs transposed.
  [[nodiscard]] HL_FUNCTION constexpr bool is_flipped(int layer) const {
    return by_groups && layer + 1 == network.layers && network.tiles(layer + 1) == 1;
  }

  /// The warps, or the groups, form a grid over a layer's gradient.
  struct Share {
    int down, across;
    int height, width;  ///< The tiles of which a warp holds the sums.
  };
  /// The one with the fewest sums for a warp to hold, then the fewest tiles to load.
  [[nodiscard]] HL_FUNCTION constexpr Share share(int layer) const {
    const int together = by_groups ? kGroupWarps : 1;
    const int height = ceil_div(network.tiles(is_flipped(layer) ? layer : layer + 1), together);
    const int width = network.tiles(is_flipped(layer) ? layer + 1 : layer);
    const auto cost = [this](Share own) {
      return 100 * own.height * own.width + (by_groups ? 50 : 3) * own.height + 2 * own.width;
    };
    const int holders = learners > 0 ? learners : warps;
    Share best{};
    for (int down = 1; down * together <= holders; down *= 2) {
      const int across = holders / together / down;
      const Share own{down, across, ceil_div(height, down), ceil_div(width, across)};
      if (down == 1 || cost(own) < cost(best)) best = own;
    }
    return best;
  }

  // A thread's registers.

  [[nodiscard]] HL_FUNCTION constexpr int gradient_registers() const {
    int sums = 0;
    for (int layer = 0; trains && holds_weights && layer < network.layers; ++layer) {
      const Share own = share(layer);
      sums += is_flipped(layer) ? 4 * (own.height + 1) * ceil_div(network.widths[layer + 1], 8)
                                : own.height * (8 * own.width + 4);
    }
    return sums;
  }
  [[nodiscard]] HL_FUNCTION constexpr int registers_at_launch() const {
    return math::smaller(kMultiprocessorRegisters / (blocks_per_multiprocessor * all_warps() * kWarp) / 8 * 8,
                         255);
  }
  /// A group's sums start at register 24, and the last two are the compiler's.
  [[nodiscard]] HL_FUNCTION constexpr int learner_registers() const {
    if (learners == 0) return 0;
    return math::larger(math::round_up(gradient_registers() + 26, 8), registers_at_launch());
  }
  /// What is left for the rows.
  [[nodiscard]] HL_FUNCTION constexpr int carrier_registers() const {
    if (learners == 0) return registers_at_launch() - gradient_registers();
    return registers_at_launch() -
           math::round_up(ceil_div((learner_registers() - registers_at_launch()) * learners, warps), 8);
  }

  /// The most weights that one stretch of a product needs.
  [[nodiscard]] HL_FUNCTION constexpr int chunk_bytes() const {
    return kStretchTiles * (1 + network.most_tiles()) * kTileBytes;
  }

  // Where things lie in a block's shared memory, in bytes. The packed matrices come first.

  [[nodiscard]] HL_FUNCTION constexpr int level_bytes(int tiles) const {
    return trains ? tiles * warps * stack * kTileBytes : 0;
  }
  /// Groups find eight columns of ones before each layer's inputs.
  [[nodiscard]] HL_FUNCTION constexpr int ones_bytes() const { return by_groups ? level_bytes(1) / 2 : 0; }
  [[nodiscard]] HL_FUNCTION constexpr int values_at(int level) const {
    int at = network.matrix_tiles() * kTileBytes + math::smaller(level + 1, network.layers) * ones_bytes();
    for (int i = 0; i < level; ++i) {
      const int values = i < network.layers ? network.tiles(i) : 0;
      at += level_bytes(by_groups || i < 2 ? values : math::larger(values, network.tiles(i - 1)));
    }
    return at;
  }
  /// Where the warps add to the gradients as they go, a delta takes the place of the level above its own.
  [[nodiscard]] HL_FUNCTION constexpr int delta_at(int level) const {
    return by_groups ? values_at(network.layers) + level_bytes(network.saved_input(level) - network.tiles(0))
                     : values_at(level + 1);
  }
  /// Of a hidden level's activation, if they cannot be had from its outputs.
  [[nodiscard]] HL_FUNCTION constexpr int slopes_at(int level) const {
    if (by_groups) return delta_at(level);
    int at = delta_at(network.layers + 1);
    for (int i = 1; i < level; ++i) at += level_bytes(network.ops[i - 1].needs * network.tiles(i));
    return at;
  }
  [[nodiscard]] HL_FUNCTION constexpr int shared_bytes() const {
    if (!holds_weights) return kRingAt + ring_slots(chunk_bytes()) * chunk_bytes();
    int end = math::larger(slopes_at(network.layers), delta_at(network.layers + 1));
    for (int layer = 0; by_groups && layer < network.layers; ++layer) {
      // A group's share may reach past its operands.
      const Share own = share(layer);
      const int high = level_bytes(own.down * own.height * kGroupWarps);
      const int wide = level_bytes(own.across * own.width);
      end = math::larger(end, is_flipped(layer)
                                  ? values_at(layer) + high
                                  : math::larger(delta_at(layer + 1) + high, values_at(layer) + wide));
    }
    return end;
  }
};

}  // namespace hl::fused
