#include "fused/layout.hpp"
#include "fused/serves.hpp"

namespace hl::fused {
namespace {

/// A block's copy of its member's Arguments, and the staging of unaligned parameters.
constexpr int kStaticBytes = 1024 + kTileWarps * 2 * kTileBytes;

std::optional<ResidentPlan> choose_resident(const Network& network, i64 batch, const Hardware& hardware) {
  constexpr int kMostHeldTiles = 12;  // More would not stay in a warp's registers.
  // The last two keep the plan's sums within 32 bits.
  if (!hardware.has_warp_groups() || batch > 4096 || network.widths[0] > 4096) return std::nullopt;
  const ResidentPlan plan{network, static_cast<int>(ceil_div<i64>(batch, ResidentPlan::kBandRows))};
  for (int layer = 1; layer < network.layers; ++layer) {
    const int width = plan.patch_width(layer);
    if (plan.turns(layer, width) * width > kMostHeldTiles) return std::nullopt;
  }
  return plan.shared_bytes() <= hardware.shared_bytes ? std::optional(plan) : std::nullopt;
}

/// Each block reads all the weights, so it takes as many rows as it can. Two blocks on a multiprocessor hide
/// each other's waits.
std::optional<RowsPlan> choose_tall_rows(const Network& network, bool trains, i64 batch,
                                         const Hardware& hardware) {
  for (int strips = !trains || batch > 16 ? 4 : 2; strips > 0; strips /= 2) {
    for (const int room : {hardware.shared_bytes / 2 - kStaticBytes / 2, hardware.shared_bytes}) {
      for (const int warps : {8, 4}) {
        const RowsPlan plan{network, trains, 1, warps, strips, hardware.hopper ? 2 : 0, /*spills=*/false, 0};
        if (plan.shared_bytes() <= room) return plan;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Layout> choose_population_layout(const Model& model, bool trains, i64 batch,
                                               Hardware hardware) {
  const Network& network = model.network;
  hardware.shared_bytes -= kStaticBytes;
  Layout layout{.stream = std::nullopt, .weights = {2, 2, 4}, .for_population = true};
  if (trains && resident_serves(model)) layout.resident = choose_resident(network, batch, hardware);
  if (layout.resident) return layout;
  std::optional<RowsPlan> rows = choose_tall_rows(network, trains, batch, hardware);
  if (!rows) rows = smallest_rows(network, trains, hardware);
  if (!rows) return std::nullopt;
  layout.rows = *rows;
  return layout;
}

}  // namespace hl::fused
