#include <algorithm>
#include <vector>

#include "fused/layout.hpp"
#include "fused/serves.hpp"

namespace hl::fused {
namespace {

/// The shared memory that the driver keeps for itself in each block.
constexpr int kReservedBytes = 1024;

/// About how many registers a thread needs for its rows.
int registers_for_rows(const StreamPlan& plan) {
  const Network& network = plan.network;
  int tiles = 0;
  for (int layer = 0; layer < network.layers; ++layer) {
    const int kept = plan.keeps_values && layer > 0 ? network.saved_input(layer) - network.tiles(0) : 0;
    const int inputs = network.tiles(layer);
    const int outputs = network.tiles(layer + 1);
    tiles = std::max(tiles, plan.works_in_memory(layer) ? std::max(inputs, outputs) + kStretchTiles
                                                        : kept + inputs + outputs);
  }
  const int targets = plan.trains ? 8 * network.tiles(network.layers) : 0;
  if (!plan.by_groups) return plan.stack * (4 * tiles + 4 * network.tiles(0) + targets + 8) + 24;
  // A stretch's sums take twice the registers of the tiles that they become. Beside learners, `besides`
  // covers that.
  const int sums = plan.learners == 0 && network.most_tiles() > kStretchTiles ? 8 : 4;
  const int in_layers = plan.stack * 4 * tiles + sums * kStretchTiles;
  const int in_gathering = plan.stack * 12 * network.tiles(0);
  const int recalled = plan.trains && !plan.holds_weights ? 4 * network.tiles(network.layers - 1) : 0;
  const int in_loss = plan.stack * 12 * network.tiles(network.layers) + recalled;
  const int ahead = plan.learners == 0 && plan.holds_weights ? plan.stack * 4 * network.tiles(0) : 0;
  // With two groups of learners nothing else would serve, and a few spills cost less than that.
  const int besides = plan.learners == kGroupWarps ? 48 : 32;
  return std::max({in_layers + ahead, in_gathering, in_loss}) + plan.stack * targets + besides;
}

bool fits(const StreamPlan& plan, const Hardware& hardware) {
  return registers_for_rows(plan) <= plan.carrier_registers() && plan.learner_registers() <= 255 &&
         plan.blocks_per_multiprocessor * (plan.shared_bytes() + kReservedBytes) <=
             hardware.shared_bytes + kReservedBytes;
}

/// Up to two groups of carriers take a turn in about the same time. From there on shared memory bounds them.
std::optional<StreamPlan> choose_carriers(const Network& network, i64 batch, const Hardware& hardware) {
  const auto cost_of = [&](const StreamPlan& plan) {
    const i64 turns = ceil_div(batch, i64{plan.rows()} * hardware.multiprocessors);
    return turns * (2 * std::max(plan.warps / kGroupWarps, 2) + 1);
  };
  constexpr int kWidestKept = 128;  // Beside a wider level, the products run short of registers.
  std::optional<StreamPlan> best;
  for (const auto& [carriers, learners] : {std::pair{4, 1}, {3, 1}, {2, 1}, {1, 1}, {1, 2}}) {
    for (const bool keeps_values : {true, false}) {
      const StreamPlan plan{network, true, carriers * kGroupWarps, 1,
                            1,       true, learners * kGroupWarps, keeps_values};
      if (keeps_values && widest_hidden(network) > kWidestKept) continue;
      if (fits(plan, hardware) && (!best || cost_of(plan) < cost_of(*best))) best = plan;
    }
  }
  return best;
}

/// For a block that holds all the weights.
std::optional<StreamPlan> choose_holding(const Network& network, bool trains, i64 batch,
                                         const Hardware& hardware) {
  constexpr i64 kFewestRows = 4096;
  if (batch < kFewestRows || network.matrix_tiles() > hardware.shared_bytes / kTileBytes) return std::nullopt;
  // The blocks' sums of a large gradient cost more than one wave of the rows schedule.
  constexpr int kMostTilesForOneWave = 160;
  if (trains && network.matrix_tiles() > kMostTilesForOneWave && batch <= i64{32} * hardware.multiprocessors)
    return std::nullopt;
  if (trains && hardware.has_warp_groups()) {
    if (const std::optional<StreamPlan> plan = choose_carriers(network, batch, hardware)) return plan;
  }

  // Best first. Two blocks overlap each other's barriers, and a taller stack reads the weights less often.
  struct Shape {
    int warps, stack, blocks;
    bool by_groups = false;
  };
  constexpr bool kByGroups = true;
  const std::vector<Shape> shapes =
      trains ? std::vector<Shape>{{8, 2, 2}, {4, 2, 2}, {8, 2, 1}, {8, 1, 1}, {4, 1, 1}}
             : std::vector<Shape>{
                   {8, 1, 2, kByGroups}, {12, 1, 1, kByGroups}, {8, 1, 1, kByGroups}, {8, 2, 1}, {8, 1, 1}};
  for (const Shape shape : shapes) {
    const StreamPlan plan{network, trains, shape.warps, shape.stack, shape.blocks, shape.by_groups};
    if ((!shape.by_groups || hardware.has_warp_groups()) && fits(plan, hardware)) return plan;
  }
  return std::nullopt;
}

/// For a block through which the weights pass.
std::optional<StreamPlan> choose_chunks(const Network& network, bool trains, i64 batch,
                                        const Hardware& hardware) {
  // Wider levels would leave the ring fewer than three slots.
  constexpr int kMostTiles = 32;
  if (!hardware.has_warp_groups() || network.most_tiles() > kMostTiles) return std::nullopt;
  // Up to one wave the rows schedule is faster, unless its blocks read this many weights.
  constexpr i64 kTileReadsPerLayer = 450'000;
  const bool reads_many =
      batch > 2048 && batch * network.matrix_tiles() > kTileReadsPerLayer * network.layers;
  if (batch <= i64{32} * hardware.multiprocessors && !reads_many) return std::nullopt;
  // In training, a batch that two groups would take in one turn goes in two slabs, for the sake of memory.
  const i64 wave = i64{GradientPlan::kBandRows} * hardware.multiprocessors;
  const int groups = batch <= (trains ? 2 : 1) * wave ? 1 : 2;
  const StreamPlan plan{.network = network,
                        .trains = trains,
                        .warps = groups * kGroupWarps,
                        .stack = 1,
                        .blocks_per_multiprocessor = 1,
                        .by_groups = true,
                        .holds_weights = false};
  return fits(plan, hardware) ? std::optional(plan) : std::nullopt;
}

}  // namespace

std::optional<StreamPlan> choose_stream(const Network& network, bool trains, i64 batch,
                                        const Hardware& hardware) {
  const std::optional<StreamPlan> holding = choose_holding(network, trains, batch, hardware);
  const std::optional<StreamPlan> chunks = choose_chunks(network, trains, batch, hardware);
  if (!holding || !chunks) return holding ? holding : chunks;
  // Two groups of learners leave a large gradient in each block, which one turn does not repay.
  const bool is_one_turn = batch <= i64{chunks->rows()} * hardware.multiprocessors;
  return holding->learners > kGroupWarps && is_one_turn ? chunks : holding;
}

}  // namespace hl::fused
