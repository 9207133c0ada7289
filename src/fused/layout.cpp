#include "fused/layout.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "fused/serves.hpp"
#include "kernels/cuda/clusters.hpp"
#include "tensor/gpu.hpp"
#include "tensor/system.hpp"

namespace hl::fused {
namespace {

i64 blocks_of(const RowsPlan& plan, i64 batch) {
  // The weights phase reads whole tiles of 16 rows.
  return ceil_div<i64>(plan.trains ? math::round_up<i64>(batch, kTile) : batch, plan.rows()) * plan.cluster;
}

constexpr WeightsPlan kLargePatches{2, 2, 4};

/// Whether a block leaves its multiprocessor too little shared memory for two of the weights phase.
bool crowds_out_weights(const RowsPlan& plan, const Hardware& hardware) {
  constexpr int kStaticBytes = 5 * 1024;  // With what the driver keeps in each block.
  constexpr int kBytesOfTwo = 2 * (kLargePatches.shared_bytes() + kStaticBytes);
  return plan.shared_bytes() > hardware.shared_bytes - kBytesOfTwo;
}

/// See RowsPlan::signals. Each holds the chain up a little, so it must free enough weights to be worth that.
/// The first two layers are in use until the end, or nearly.
int signals_for(const Network& network) {
  constexpr int kTilesWorthASignal = 300;
  int signals = 0;
  for (int layer = network.layers - 1, tiles = 0; layer >= 2; --layer) {
    tiles += network.tiles(layer) * network.tiles(layer + 1);
    if (tiles < kTilesWorthASignal) continue;
    signals |= 1 << layer;
    tiles = 0;
  }
  return signals;
}

/// Rough nanoseconds, fitted to timings of random networks on an H200. They serve only to rank plans.
double cost_of(const RowsPlan& plan, i64 batch, const Hardware& hardware) {
  const Network& network = plan.network;
  const auto blocks = static_cast<double>(blocks_of(plan, batch));
  // Clusters leave some multiprocessors over.
  const double room = hardware.multiprocessors * (plan.cluster >= 4 ? 0.85 : 1.0);
  // A tile of weights comes from L2, which all blocks share, and meets each strip in shared memory. A
  // ring hides most of the first.
  const double per_tile = (hardware.hopper ? 0.012 : 0.038) * std::min(blocks, room) + 1.13 * plan.strips;
  double time = 11.0 * network.tiles(0) * plan.strips;
  for (int product = 0; product < plan.products(); ++product) {
    const int level = plan.made(product);
    const int chunks = ceil_div(plan.depth(product), RowsPlan::kChunkTiles);
    time += per_tile * plan.block_tiles(level) * plan.depth(product);
    time += (157.0 * chunks + 67.0 * plan.strips) * ceil_div(plan.block_tiles(level), plan.warps);
    if (plan.is_split(level)) time += 4.6 * network.tiles(level) * plan.strips;
  }
  const bool delays_weights = plan.trains && hardware.hopper && crowds_out_weights(plan, hardware);
  return time * std::ceil(blocks / room) + (delays_weights ? 0.4 * network.matrix_tiles() : 0.0);
}

/// Gives the plan the deepest ring that fits. False if none does.
bool fit_ring(RowsPlan& plan, const Hardware& hardware) {
  // All of a small network is asked for at once. Otherwise 24 chunks a block cover the latency of L2, and
  // leave room for the weights phase beside them.
  const int chunks = plan.warp_chunks(0);
  const int wanted = !hardware.hopper ? 0 : chunks <= 5 ? chunks : std::min(chunks, 24 / plan.warps);
  for (plan.ring = wanted; plan.ring >= std::min(wanted, 2); --plan.ring) {
    if (plan.ring > 2 && plan.signals != 0 && crowds_out_weights(plan, hardware)) continue;
    if (plan.shared_bytes() <= hardware.shared_bytes) return true;
  }
  return false;
}

/// See RowsPlan::is_split. A small product is quicker done twice than exchanged. A function of whole rows
/// needs them in one block, and a Residual needs its two ends dealt alike.
int levels_to_split(const Network& network, bool takes_labels, int cluster) {
  constexpr int kWorthExchanging = 48;
  int split = 0;
  for (int level = 1; cluster > 1 && level <= network.layers; ++level) {
    const bool last = level == network.layers;
    const int deepest = std::max(network.tiles(level - 1), last ? 0 : network.tiles(level + 1));
    if (network.tiles(level) >= cluster && network.tiles(level) * deepest > kWorthExchanging &&
        !(last && takes_labels))
      split |= 1 << level;
  }
  for (int before = 0; std::exchange(before, split) != split;) {
    for (const Op& op : std::span(network.ops, static_cast<std::size_t>(network.op_count))) {
      const int ends = 1 << op.level | (op.kind == Op::Join ? 1 << network.ops[op.other].level : 0);
      if (op.kind == Op::RowFunction || (split & ends) != ends) split &= ~ends;
    }
  }
  return split;
}

std::optional<RowsPlan> choose_rows(const Network& network, bool trains, bool takes_labels, i64 batch,
                                    const Hardware& hardware) {
  std::optional<RowsPlan> best;
  double best_cost = std::numeric_limits<double>::infinity();
  for (int cluster = 1; cluster <= hardware.largest_cluster; cluster *= 2) {
    for (int strips = 1; strips <= 4; strips *= 2) {
      RowsPlan plan{network, trains, cluster, 4,
                    strips,  1,      false,   levels_to_split(network, takes_labels, cluster)};
      if (trains && hardware.hopper) plan.signals = signals_for(network);
      const int most_warps = hardware.hopper || strips > 2 ? 8 : 16;
      for (int level = 1; level <= network.layers; ++level) {
        while (plan.block_tiles(level) > plan.warps && plan.warps < most_warps) plan.warps *= 2;
      }
      if (!fit_ring(plan, hardware)) {
        plan.warps = 4;
        if (!fit_ring(plan, hardware)) continue;
      }
      // With no exchange to hold them together, one block could overwrite the stage's features with their
      // delta while another still reads them.
      if (cluster > 1 && plan.split_levels == 0) continue;
      const double cost = cost_of(plan, batch, hardware);
      if (cost >= best_cost) continue;
      best = plan;
      best_cost = cost;
    }
  }
  return best ? best : smallest_rows(network, trains, hardware);
}

/// Small patches give more blocks, and large ones read the saved tiles less often.
WeightsPlan choose_weights(const Network& network, i64 batch, const Hardware& hardware) {
  const int tiles = network.matrix_tiles();
  if (tiles <= 2 * hardware.multiprocessors) return {1, 1, batch > 512 ? 8 : 4};
  if (tiles <= 4 * hardware.multiprocessors) return {2, 1, 4};
  return kLargePatches;
}

i64 reports_of(const Layout& layout, i64 batch, const Hardware& hardware) {
  return ceil_div(batch, layout.slab_rows(batch, hardware)) * layout.blocks(batch, hardware) * layout.warps();
}

}  // namespace

Hardware Hardware::of(Device device) {
  constexpr int kLeastSharedBytes = 99 * 1024;  // sm_86, sm_89 and sm_120.
  const gpu::Properties& gpu = gpu::properties(device);
  const bool portable = environment("HOTLOOP_PORTABLE") == "1";
  const bool hopper = !portable && gpu.architecture >= 90;
  return {gpu.architecture, gpu.multiprocessors,
          portable ? std::min(kLeastSharedBytes, gpu.shared_bytes_per_block) : gpu.shared_bytes_per_block,
          hopper, hopper ? cuda::largest_cluster(device) : 1};
}

i64 Layout::blocks(i64 batch, const Hardware& hardware) const {
  if (!stream) return blocks_of(rows, batch);
  // As few blocks as give each the same, least, number of turns.
  const i64 turns = ceil_div<i64>(batch, stream->rows());
  return ceil_div(turns,
                  ceil_div<i64>(turns, i64{hardware.multiprocessors} * stream->blocks_per_multiprocessor));
}

std::optional<GradientPlan> Layout::gradient_plan() const {
  if (!stream || !stream->trains || stream->holds_weights) return std::nullopt;
  return GradientPlan{stream->network};
}

i64 Layout::slab_rows(i64 batch, const Hardware& hardware) const {
  if (!stream || !gradient_plan()) return std::max<i64>(batch, 1);
  // A slab saves a delta beside each level, so half the batch takes the memory that its levels would.
  constexpr i64 kMostTurns = 4;
  const i64 turn = blocks(batch, hardware) * stream->rows();
  return turn * std::clamp<i64>(ceil_div(batch, turn) / 2, 1, kMostTurns);
}

i64 Layout::parts(i64 batch, const Hardware& hardware) const {
  if (const std::optional<GradientPlan> plan = gradient_plan())
    return std::clamp<i64>(hardware.multiprocessors / plan->patches(), 1,
                           ceil_div<i64>(batch, GradientPlan::kBandRows));
  return stream ? blocks(batch, hardware) : blocks(batch, hardware) / rows.cluster * rows.rows() / kTile;
}

void Layout::count_parts(Arguments& arguments, const Hardware& hardware) const {
  const i64 batch = arguments.batching.most_rows();
  arguments.parts = static_cast<int>(parts(batch, hardware));
  arguments.loss_count = static_cast<int>(reports_of(*this, batch, hardware));
}

i64 Layout::losses_bytes(i64 batch, const Hardware& hardware) const {
  return 2 * reports_of(*this, batch, hardware) * i64{sizeof(float)};
}

i64 Layout::workspace_bytes(i64 batch, const Hardware& hardware) const {
  return parts(batch, hardware) * kTileBytes *
         (stream ? 2 * stream->network.matrix_tiles() : rows.network.saved_tiles());
}

i64 Layout::spill_bytes(i64 batch, const Hardware& hardware) const {
  if (const std::optional<GradientPlan> plan = gradient_plan())
    return slab_rows(batch, hardware) / GradientPlan::kBandRows * plan->band_bytes();
  return !stream && rows.spills ? blocks(batch, hardware) * rows.ends_bytes() : 0;
}

std::optional<RowsPlan> smallest_rows(const Network& network, bool trains, const Hardware& hardware) {
  RowsPlan smallest{network, trains, 1, 4, 1, 1, /*spills=*/true, 0};
  if (!fit_ring(smallest, hardware)) smallest.ring = hardware.hopper ? 1 : 0;
  if (smallest.shared_bytes() > hardware.shared_bytes) smallest.warps = 2;
  return smallest.shared_bytes() <= hardware.shared_bytes ? std::optional(smallest) : std::nullopt;
}

std::optional<Layout> choose_layout(const Model& model, bool trains, i64 batch, const Hardware& hardware) {
  const Network& network = model.network;
  if (stream_serves(model, trains)) {
    if (const std::optional<StreamPlan> stream = choose_stream(network, trains, batch, hardware))
      return Layout{stream};
  }
  const std::optional<RowsPlan> rows =
      choose_rows(network, trains, trains && takes_labels(model.loss), batch, hardware);
  if (!rows) return std::nullopt;
  return Layout{std::nullopt, *rows, choose_weights(network, batch, hardware)};
}

}  // namespace hl::fused
