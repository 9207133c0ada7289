#include "train/stages.hpp"

#include <algorithm>

#include "hotloop/layers.hpp"
#include "layers/activation.hpp"
#include "train/arena.hpp"

namespace hl {

std::vector<Stage> make_stages(const TrainingState& state, const Tensor& weights) {
  const ModelStorage& model = state.model();
  std::vector<Stage> stages;
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Layer* layer = &*model.layers[i];
    const auto* activation = dynamic_cast<const Activation*>(layer);
    if (activation != nullptr && !stages.empty() && stages.back().is_linear && !stages.back().activation) {
      stages.back().activation = ActivationMath::of(*activation).math;
      continue;
    }
    Stage stage{
        .index = i,
        .layer = layer,
        .is_linear = dynamic_cast<const Linear*>(layer) != nullptr,
        .activation = std::nullopt,
        .input_width = model.widths[i],
        .width = model.widths[i + 1],
        .dtype = weights.dtype(),
        .learns = std::ranges::any_of(model.slots[i],
                                      [&](const auto& slot) { return state.settings().updates(slot); }) ||
                  (!stages.empty() && stages.back().learns),
        .context = {.parameters = model.views(i, weights),
                    .precision = state.settings().precision,
                    .exact_parameters = model.views(i, state.weights()),
                    .noise = {math::derive_seed(state.noise().seed, i), state.noise().step}},
        .scratch = layer->scratch(model.widths[i])};
    if (stage.is_linear && i + 1 == model.layers.size()) {
      stage.dtype = DType::F32;
      if (stage.context.parameters.size() > 1)
        stage.context.parameters[1] = model.views(i, state.weights())[1];
    }
    stages.push_back(std::move(stage));
  }
  return stages;
}

PassMemory::PassMemory(const std::vector<Stage>& stages, const Settings& settings, std::int64_t rows, Use use)
    : values(stages.size() + 1),
      sums(stages.size()),
      scratch(stages.size()),
      deltas(stages.size()),
      slabs(stages.size()) {
  const DType dtype = settings.compute_type();
  const Stage& last = stages.back();
  Arena arena;
  const auto release = [&](const auto&... tensors) {
    if (use != Use::TrainOnBranches) (arena.release(tensors), ...);
  };

  arena.take(values[0], {rows, stages[0].input_width},
             stages[0].layer->wants_exact_input() ? DType::F32 : dtype);
  for (std::size_t i = 0; i < stages.size(); ++i) {
    if (stages[i].activation && !stages[i].has_relu()) arena.take(sums[i], {rows, stages[i].width}, dtype);
    arena.take(values[i + 1], {rows, stages[i].width}, stages[i].dtype);
    scratch[i].resize(stages[i].scratch.size());
    for (std::size_t s = 0; s < scratch[i].size(); ++s) {
      const ScratchSpec& spec = stages[i].scratch[s];
      arena.take(scratch[i][s], {spec.per_row ? rows : 1, spec.width}, spec.dtype.value_or(dtype));
    }
    if (use != Use::Predict) continue;
    release(values[i], sums[i]);
    std::ranges::for_each(scratch[i], release);
  }
  if (last.dtype != DType::F32) arena.take(outputs, {rows, last.width}, DType::F32);

  if (use != Use::Predict) {
    // The targets are gathered with the input, so they may share with nothing above.
    const bool labels = takes_labels(settings.loss);
    arena.take(targets, {rows, labels ? 1 : last.width}, labels ? DType::I32 : DType::F32);
    arena.take(deltas.back(), {rows, last.width}, dtype);
    arena.take(row_losses, {rows}, DType::F32);
    arena.take(row_weights, {rows, 1}, DType::F32);
    release(outputs, targets, row_losses, row_weights);
    for (std::size_t i = stages.size(); i-- > 0;) {
      const Stage& stage = stages[i];
      if (!stage.learns) break;
      if (stage.is_linear)
        release(values[i + 1], sums[i]);  // Only its activation needs them, and that goes first.
      if (i > 0 && stages[i - 1].learns) arena.take(deltas[i - 1], {rows, stage.input_width}, dtype);
      if (stage.is_linear && use == Use::TrainInSlabs) {
        const std::int64_t slab_rows =
            math::round_up<std::int64_t>(math::ceil_div(kSlabElements, stage.input_width), 128);
        arena.take(slabs[i], {std::min(slab_rows, stage.width), stage.input_width}, DType::F32);
      }
      release(values[i + 1], deltas[i], slabs[i]);
      std::ranges::for_each(scratch[i], release);
    }
  }

  memory = arena.allocate(use == Use::Predict ? Tensor::empty : lasting_zeros, settings.device);
  if (!outputs.defined()) outputs = values.back();
  for (std::size_t i = 0; i < stages.size(); ++i) {
    if (!sums[i].defined()) sums[i] = values[i + 1];
  }
}

PassMemory PassMemory::first_rows(const std::vector<Stage>& stages, std::int64_t rows) const {
  PassMemory cut = *this;
  const auto shorten = [rows](Tensor& tensor) {
    if (tensor.defined()) tensor = tensor.slice(0, 0, rows);
  };
  for (std::vector<Tensor>* list : {&cut.values, &cut.sums, &cut.deltas})
    std::ranges::for_each(*list, shorten);
  for (Tensor* tensor : {&cut.outputs, &cut.targets, &cut.row_losses, &cut.row_weights}) shorten(*tensor);
  for (std::size_t i = 0; i < stages.size(); ++i) {
    for (std::size_t s = 0; s < scratch[i].size(); ++s) {
      if (stages[i].scratch[s].per_row) shorten(cut.scratch[i][s]);
    }
  }
  return cut;
}

}  // namespace hl
