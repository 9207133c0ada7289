#include "train/fused_verdict.hpp"

#include <numeric>

#include "fused/layout.hpp"
#include "fused/serves.hpp"
#include "kernels/jit/compiler.hpp"
#include "kernels/scratch.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

constexpr std::int64_t kManyRows = 16384;
/// Past this, the kernels beat cuBLAS only at one model's training steps, on few rows and with clusters.
constexpr int kUsualHidden = 512;

bool is_unusually_wide(const fused::Network& network) { return fused::widest_hidden(network) > kUsualHidden; }

/// The rows phase keeps every layer's delta, where `graph` keeps one, and its scratch memory.
bool takes_more_memory(const fused::Network& network, std::int64_t batch) {
  const int hidden = std::reduce(network.widths + 1, network.widths + network.layers);
  return batch * (hidden - fused::widest_hidden(network)) * size_of(DType::BF16) > kFullScratchBytes;
}

/// The tiles of weights of the average layer. cuBLAS is several times slower where a layer's rows are not
/// whole multiples of 16 bytes, so those count against it, unless avoiding it would cost memory.
double tiles_that_favour_cublas(const fused::Network& network, std::int64_t batch) {
  double balance = 0.0;
  for (int layer = 0; layer < network.layers; ++layer) {
    const bool is_aligned = network.widths[layer] % 8 == 0 && network.widths[layer + 1] % 8 == 0;
    const int tiles = network.tiles(layer + 1) * network.columns(layer);
    balance += is_aligned ? tiles : -tiles;
  }
  return (takes_more_memory(network, batch) ? network.matrix_tiles() : balance) / network.layers;
}

/// Whether even a small batch is faster in cuBLAS, which spreads a layer over the whole GPU.
bool has_too_many_weights(const fused::RowsPlan& plan, std::int64_t batch) {
  constexpr int kMostTiles = 2500;
  constexpr int kMostTilesWithoutClusters = 500;
  constexpr int kSmallBatch = 256;
  const fused::Network& network = plan.network;
  const double tiles = tiles_that_favour_cublas(network, batch);
  if (plan.spills) return tiles > 0.0;
  if (plan.cluster == 1 && is_unusually_wide(network) &&
      network.matrix_tiles() > kMostTilesWithoutClusters * network.layers)
    return tiles > 0.0 || batch <= kSmallBatch;
  const bool has_wide_end = network.most_tiles() > fused::kWidestHidden / fused::kTile;
  return tiles > kMostTiles && (has_wide_end || batch > kSmallBatch);
}

/// Every few rows read all the weights again, which cuBLAS avoids. Where that outweighs the launches that
/// fusing saves was measured on Hopper; see docs/performance.md.
std::string drawback_of(const fused::Layout& layout, std::int64_t batch) {
  if (layout.stream) return "";
  if (has_too_many_weights(layout.rows, batch)) return "the layers are so wide that cuBLAS is faster";
  const fused::Network& network = layout.rows.network;
  const double most_tile_reads = is_unusually_wide(network) ? 1.2e6 : 2e6;
  if (static_cast<double>(batch) * tiles_that_favour_cublas(network, batch) > most_tile_reads)
    return "at this width and batch size cuBLAS is faster";
  return "";
}

}  // namespace

std::string obstacle_to_fusing(const Settings& settings, Precision needed) {
  const int architecture = fused::Hardware::of(settings.device).architecture;
  if (architecture < 80) return text(settings.device.name(), " is older than compute capability 8.0");
  if (settings.precision != needed)
    return text("the precision is ", to_string(settings.precision), ", not ", to_string(needed));
  return jit::compiler_problem(architecture);
}

FusedVerdict judge_fused(const ModelStorage& model, const Settings& settings, bool in_population) {
  const fused::Hardware hardware = fused::Hardware::of(settings.device);
  FusedVerdict verdict{{.rule = settings.rule,
                        .schedule = settings.schedule,
                        .averages = settings.average_rate > 0.0F,
                        .clips = settings.clip_norm > 0.0F && !settings.tensor_rule}};
  verdict.model.set_loss(settings.loss);
  verdict.obstacle = obstacle_to_fusing(settings, Precision::BF16);
  if (!verdict.obstacle.empty()) return verdict;
  if (in_population && settings.tensor_rule) {
    verdict.obstacle = text("the optimizer ", settings.tensor_rule->name(), " takes whole tensors");
  } else {
    verdict.obstacle =
        fused::match(model, {settings.treatments, settings.noise_seed(), in_population}, verdict.model);
  }
  if (verdict.obstacle.empty() && in_population && is_unusually_wide(verdict.model.network))
    verdict.obstacle = text("a hidden layer of a population is more than ", kUsualHidden, " wide");
  if (!verdict.obstacle.empty()) return verdict;

  if (const auto layout = in_population
                              ? fused::choose_population_layout(verdict.model, true, settings.batch, hardware)
                              : fused::choose_layout(verdict.model, true, settings.batch, hardware)) {
    const fused::Network& network = verdict.model.network;
    if (!in_population) verdict.drawback = drawback_of(*layout, settings.batch);
    verdict.cublas_predicts =
        is_unusually_wide(network) ||
        (layout->gradient_plan() && !fused::choose_stream(network, /*trains=*/false, kManyRows, hardware));
  } else {
    verdict.obstacle = "what its layers keep for the backward pass does not fit in shared memory";
  }
  return verdict;
}

}  // namespace hl
