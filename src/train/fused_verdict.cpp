#include "train/fused_verdict.hpp"

#include "fused/layout.hpp"
#include "fused/serves.hpp"
#include "kernels/jit/compiler.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

constexpr std::int64_t kManyRows = 16384;
/// Past this, the kernels beat cuBLAS only at one model's training steps, on few rows and with clusters.
constexpr int kUsualHidden = 512;

bool is_unusually_wide(const fused::Network& network) { return fused::widest_hidden(network) > kUsualHidden; }

std::string drawback_of(const fused::Network& network, const fused::Layout& layout,
                        const Settings& settings) {
  if (layout.stream) return "";
  // Every few rows read all the weights again, which cuBLAS avoids. Where that outweighs the launches that
  // fusing saves was measured on Hopper; see docs/performance.md.
  const double tile_reads_per_layer = !is_unusually_wide(network) ? 2e6
                                      : layout.rows.cluster > 1   ? 1.2e6
                                                                  : 0.0;
  constexpr int kTilesPerLayer = 2500;
  if (layout.rows.spills || network.matrix_tiles() > kTilesPerLayer * network.layers) {
    return "the layers are so wide that cuBLAS is faster";
  }
  if (static_cast<double>(settings.batch) * network.matrix_tiles() > tile_reads_per_layer * network.layers) {
    return "at this width and batch size cuBLAS is faster";
  }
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
    if (!in_population) verdict.drawback = drawback_of(network, *layout, settings);
    verdict.cublas_predicts =
        is_unusually_wide(network) ||
        (layout->gradient_plan() && !fused::choose_stream(network, /*trains=*/false, kManyRows, hardware));
  } else {
    verdict.obstacle = "what its layers keep for the backward pass does not fit in shared memory";
  }
  return verdict;
}

}  // namespace hl
