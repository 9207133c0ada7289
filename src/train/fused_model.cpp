#include "train/fused_model.hpp"

#include <utility>

#include "kernels/jit/compiler.hpp"
#include "layers/activation.hpp"
#include "layers/dropout.hpp"
#include "layers/row_layer.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

constexpr std::int64_t kWidestHidden = 512;
/// This keeps the kernels' counts of tiles within 32 bits.
constexpr std::int64_t kWidestEnd = std::int64_t{1} << 20U;

/// Translates layers into a fused::Model. Each function says what is in the way, or returns nothing.
class Translator {
 public:
  Translator(const Settings& settings, bool keeps_idle_dropout, fused::Model& model)
      : settings_(settings),
        keeps_idle_dropout_(keeps_idle_dropout),
        model_(model),
        network_(model.network) {}

  std::string translate(const ModelStorage& storage) {
    if (storage.widths[0] > kWidestEnd) return text("the model has more than ", kWidestEnd, " inputs");
    network_.widths[0] = static_cast<int>(storage.widths[0]);
    for (const auto& own : storage.slots) {
      for (const Slot& slot : own) slots_.push_back(&slot);
    }
    if (std::string obstacle = add_all(storage.layers, "", settings_.noise_seed()); !obstacle.empty())
      return obstacle;
    if (network_.layers < 2) return "the model has no hidden layer";
    number_vectors();
    for (int op = network_.first_op(network_.layers); op < network_.op_count; ++op) {
      if (network_.ops[op].kind == Op::Join) return "a Residual ends after the last Linear";
    }
    return std::ssize(model_.settings) >= fused::Arguments::kSettingWords
               ? "the layers have too many settings"
               : "";
  }

 private:
  using Op = fused::Op;
  using Slot = ModelStorage::Slot;

  std::string add_all(const std::vector<AnyLayer>& layers, const std::string& prefix, std::uint64_t seed) {
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (network_.op_count + 2 > fused::kMaxOps || network_.vectors + 2 > fused::kMaxVectors)
        return "the model has too many layers";
      if (std::string obstacle = add(*layers[i], text(prefix, i), math::derive_seed(seed, i));
          !obstacle.empty())
        return obstacle;
    }
    return "";
  }

  std::string add(const Layer& layer, const std::string& place, std::uint64_t seed) {
    const std::string name = text("layer ", place, ", ", layer.name(), ",");
    if (const auto* linear = dynamic_cast<const Linear*>(&layer)) return add_linear(*linear, name);
    if (const auto* dropout = dynamic_cast<const Dropout*>(&layer)) {
      if (dropout->rate() > 0.0 || keeps_idle_dropout_)
        model_.add(Op::Dropout, fused::SeededDropout{math_of(*dropout), seed});
      return "";
    }
    if (dynamic_cast<const FourierFeatures*>(&layer) != nullptr) {
      if (place != "0") return text(name, " is not the first");
      if (layer.output_width(0) > kWidestEnd) return text(name, " has more than ", kWidestEnd, " outputs");
      network_.fourier_inputs = std::exchange(network_.widths[0], static_cast<int>(layer.output_width(0)));
      network_.fourier_offset = slots_[next_slot_++]->offset;
      return "";
    }

    const auto* activation = dynamic_cast<const Activation*>(&layer);
    const auto* row_layer = dynamic_cast<const RowLayer*>(&layer);
    const auto* residual = dynamic_cast<const Residual*>(&layer);
    if (activation == nullptr && row_layer == nullptr && residual == nullptr)
      return text(name, " has no fused form");
    if (network_.layers == 0) return text(name, " comes before the first Linear");
    if (activation != nullptr) {
      const AnyActivation& function = ActivationMath::of(*activation).math;
      model_.add(Op::Activation, function, derivative_from_output(function) ? 0 : 1);
    } else if (row_layer != nullptr) {
      const RowMath& function = RowMath::of(*row_layer);
      model_.add(Op::RowFunction, function.math, function.parameters, network_.vectors);
      for (int i = 0; i < function.parameters; ++i) {
        network_.vector_level[network_.vectors++] = network_.layers;
        vectors_.push_back(slots_[next_slot_++]);
      }
    } else {
      const int fork = network_.op_count;
      model_.add(Op::Fork);
      if (std::string obstacle = add_all(residual->layers(), place + ".", seed); !obstacle.empty())
        return obstacle;
      if (network_.op_count == fused::kMaxOps) return "the model has too many layers";
      model_.add(Op::Join, {}, 0, fork);
    }
    return "";
  }

  std::string add_linear(const Linear& linear, const std::string& name) {
    const int layer = network_.layers;
    if (layer == fused::kMaxLayers)
      return text("the model has more than ", fused::kMaxLayers - 1, " hidden layers");
    if (layer > 0 && linear.inputs() > kWidestHidden)
      return text(name, " has more than ", kWidestHidden, " inputs");
    if (linear.outputs() > kWidestEnd) return text(name, " has more than ", kWidestEnd, " outputs");
    const Slot& weight = *slots_[next_slot_++];
    network_.widths[++network_.layers] = static_cast<int>(linear.outputs());
    network_.weight_offset[layer] = weight.offset;
    if (!settings_.updates(weight)) network_.frozen_weights |= fused::i64{1} << layer;
    set_bias(layer, linear.has_bias() ? slots_[next_slot_++] : nullptr);
    return "";
  }

  void set_bias(int matrix, const Slot* slot) {
    network_.bias_offset[matrix] = slot == nullptr ? -1 : slot->offset;
    if (slot != nullptr && !settings_.updates(*slot)) network_.frozen_biases |= fused::i64{1} << matrix;
  }

  /// Their numbers follow those of all the layers, so they must wait for the last.
  void number_vectors() {
    for (std::size_t i = 0; i < vectors_.size(); ++i)
      set_bias(network_.layers + static_cast<int>(i), vectors_[i]);
    for (Op& op : network_.ops) op.other += op.kind == Op::RowFunction ? network_.layers : 0;
  }

  const Settings& settings_;
  bool keeps_idle_dropout_;
  fused::Model& model_;
  fused::Network& network_;
  std::vector<const Slot*> slots_;  ///< In the order of the layers.
  std::size_t next_slot_ = 0;
  std::vector<const Slot*> vectors_;
};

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

FusedVerdict judge_fused(const ModelStorage& model, const Settings& settings, bool in_population) {
  const fused::Hardware hardware = fused::Hardware::of(settings.device);
  FusedVerdict verdict{
      {.rule = settings.rule, .schedule = settings.schedule, .averages = settings.average_rate > 0.0F}};
  verdict.model.set_loss(settings.loss);
  if (hardware.architecture < 80) {
    verdict.obstacle = text(settings.device.name(), " is older than compute capability 8.0");
  } else if (settings.precision != Precision::BF16) {
    verdict.obstacle = text("the precision is ", to_string(settings.precision), ", not bf16");
  } else if (settings.clip_norm > 0.0F) {
    verdict.obstacle = "clip_norm needs the whole gradient before any of it is applied";
  } else {
    verdict.obstacle =
        Translator(settings, /*keeps_idle_dropout=*/in_population, verdict.model).translate(model);
  }
  if (verdict.obstacle.empty()) verdict.obstacle = jit::compiler_problem(hardware.architecture);
  if (!verdict.obstacle.empty()) return verdict;

  const fused::Network& network = verdict.model.network;
  const bool labels = takes_labels(settings.loss);
  if (const auto layout =
          in_population ? fused::choose_population_layout(network, true, labels, settings.batch, hardware)
                        : fused::choose_layout(network, true, labels, settings.batch, hardware)) {
    if (!in_population) verdict.drawback = drawback_of(network, *layout, settings);
  } else {
    verdict.obstacle = "what its layers keep for the backward pass does not fit in shared memory";
  }
  return verdict;
}

}  // namespace hl
