#include "train/fused_model.hpp"

#include "kernels/jit/compiler.hpp"
#include "layers/activation.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

constexpr std::int64_t kWidestHidden = 512;
/// This keeps the kernels' counts of tiles within 32 bits.
constexpr std::int64_t kWidestEnd = std::int64_t{1} << 20U;

/// Fills in the network and its activations, or says what is in the way.
std::string describe(const Sequential::Storage& storage, fused::Model& model) {
  const auto layer_name = [&](std::size_t i) {
    return text("layer ", i, ", ", storage.layers[i]->name(), ",");
  };
  fused::Network& network = model.network;
  for (std::size_t i = 0; i < storage.layers.size(); ++i) {
    const Layer* layer = &*storage.layers[i];
    const bool last = i + 1 == storage.layers.size();
    const auto* activation = dynamic_cast<const Activation*>(layer);
    if (i % 2 == 1 && activation != nullptr && !last) {
      model.activations.push_back(activation->function().math);
      continue;
    }
    if (i % 2 == 1 || dynamic_cast<const Linear*>(layer) == nullptr) {
      return text(layer_name(i), " breaks the pattern Linear, activation, ..., Linear");
    }
    if (network.layers == fused::kMaxLayers)
      return text("the model has more than ", fused::kMaxLayers - 1, " hidden layers");
    const std::int64_t widest = last ? kWidestEnd : kWidestHidden;
    if (storage.widths[i + 1] > widest) return text(layer_name(i), " has more than ", widest, " outputs");
    if (storage.widths[i] > kWidestEnd) return text(layer_name(i), " has more than ", kWidestEnd, " inputs");

    const std::vector<Sequential::Storage::Slot>& slots = storage.slots[i];
    network.widths[network.layers] = static_cast<int>(storage.widths[i]);
    network.widths[network.layers + 1] = static_cast<int>(storage.widths[i + 1]);
    network.weight_offset[network.layers] = slots[0].offset;
    network.bias_offset[network.layers++] = slots.size() > 1 ? slots[1].offset : -1;
  }
  return network.layers < 2 ? "the model has no hidden layer" : "";
}

std::string drawback_of(const fused::Model& model, const Settings& settings,
                        const fused::Hardware& hardware) {
  const fused::Network& network = model.network;
  const fused::Layout layout =
      fused::choose_layout(network, true, takes_labels(model.loss), settings.batch, hardware);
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

FusedVerdict judge_fused(const TrainingState& state) {
  const Settings& settings = state.settings();
  const fused::Hardware hardware = fused::Hardware::of(settings.device);
  FusedVerdict verdict{{.loss = settings.loss, .rule = settings.rule, .schedule = settings.schedule}};
  if (hardware.architecture < 80) {
    verdict.obstacle = text(settings.device.name(), " is older than compute capability 8.0");
  } else if (settings.precision != Precision::BF16) {
    verdict.obstacle = text("the precision is ", to_string(settings.precision), ", not bf16");
  } else {
    verdict.obstacle = describe(state.model(), verdict.model);
  }
  if (verdict.obstacle.empty()) verdict.obstacle = jit::compiler_problem(hardware.architecture);
  if (verdict.obstacle.empty()) verdict.drawback = drawback_of(verdict.model, settings, hardware);
  return verdict;
}

}  // namespace hl
