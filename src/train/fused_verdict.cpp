#include "train/fused_verdict.hpp"

#include "fused/layout.hpp"
#include "kernels/jit/compiler.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

std::string drawback_of(const fused::Network& network, const fused::Layout& layout,
                        const Settings& settings) {
  if (layout.stream) return "";
  // Every few rows read all the weights again, which cuBLAS avoids. Where that outweighs the launches that
  // fusing saves was measured on Hopper; see docs/performance.md.
  constexpr double kTileReadsPerLayer = 2e6;
  constexpr int kTilesPerLayer = 2500;
  if (layout.rows.spills || network.matrix_tiles() > kTilesPerLayer * network.layers) {
    return "the input or output is so wide that cuBLAS is faster";
  }
  if (static_cast<double>(settings.batch) * network.matrix_tiles() > kTileReadsPerLayer * network.layers) {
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
  if (!verdict.obstacle.empty()) return verdict;

  if (const auto layout = in_population
                              ? fused::choose_population_layout(verdict.model, true, settings.batch, hardware)
                              : fused::choose_layout(verdict.model, true, settings.batch, hardware)) {
    if (!in_population) verdict.drawback = drawback_of(verdict.model.network, *layout, settings);
  } else {
    verdict.obstacle = "what its layers keep for the backward pass does not fit in shared memory";
  }
  return verdict;
}

}  // namespace hl
