#include "fused/population_program.hpp"

#include <algorithm>
#include <future>

#include "fused/program.hpp"

namespace hl::fused {

PopulationProgram::PopulationProgram(const Model& model, const Layout& training,
                                     const std::optional<Layout>& validation, DataFormat format,
                                     const Hardware& hardware, Device device)
    : model_(model), launcher_(model, device), hardware_(hardware) {
  const auto load_pass = [&](const Layout& layout) {
    const std::string source = program_sources(model, layout, format, hardware).pass;
    if (const std::optional<ResidentPlan>& plan = layout.resident)
      return Pass{layout, load_kernel(source, "fused_resident",
                                      {ResidentPlan::kWarps * kWarp, plan->shared_bytes()}, device)};
    return Pass{layout, load_kernel(source, "fused_rows",
                                    {layout.rows.warps * kWarp, layout.rows.shared_bytes()}, device)};
  };
  std::future<Pass> trains = std::async(std::launch::async, load_pass, training);
  std::future<Pass> validates;
  if (validation) validates = std::async(std::launch::async, load_pass, *validation);
  const Sources sources = program_sources(model, training, format, hardware);
  std::future<StageProgram> stage =
      std::async(std::launch::async, [&] { return StageProgram(model, sources, hardware, device); });
  const std::string& rest = sources.rest;
  pack_ = load_kernel(rest, "fused_pack", {kTileWarps * kWarp}, device);
  validate_ = load_kernel(rest, "fused_validate", {kValidationWarps * kWarp}, device);
  if (!training.resident)
    weights_ = load_kernel(rest, "fused_weights",
                           {training.weights.warps * kWarp, training.weights.shared_bytes()}, device);
  if (model.clips) apply_ = load_kernel(rest, "fused_apply", {kTileWarps * kWarp}, device);
  stage_ = stage.get();
  training_ = trains.get();
  if (validation) validation_ = validates.get();
}

void PopulationProgram::launch(const jit::Kernel& kernel, i64 blocks, ActiveMembers& active) const {
  launcher_(kernel, blocks, &active.population, /*early=*/false, active.members);
}

void PopulationProgram::train(ActiveMembers active, i64 first_batch, i64 steps) const {
  const Layout& layout = training_.layout;
  PopulationArguments& population = active.population;
  const StageProgram::Launch for_stage{&population, active.most_rows, active.members, /*early=*/false};
  for (i64 done = 0; done < steps; done += population.steps) {
    population.first_batch = first_batch + done;
    population.steps = static_cast<int>(std::min<i64>(steps - done, ResidentPlan::kMostSteps));
    population.step = 0;
    if (layout.resident) {
      launch(training_.rows, 1, active);
      continue;
    }
    launch(pack_, pack_blocks(), active);
    for (; population.step < population.steps; ++population.step) {
      stage_.forward(for_stage);
      launch(training_.rows, layout.blocks(active.most_rows, hardware_), active);
      launch(weights_, layout.weights.patches_below(model_.network, model_.network.matrices()) + 1, active);
      stage_.backward(for_stage);
      if (!model_.clips) continue;
      launch(apply_, pack_blocks(), active);
      stage_.apply(for_stage);
    }
  }
}

void PopulationProgram::end_epoch(ActiveMembers active) const {
  active.population.validates = true;
  if (active.most_validation_rows > 0) {
    launch(pack_, pack_blocks(), active);
    stage_.forward({&active.population, active.most_validation_rows, active.members, /*early=*/false});
    launch(validation_.rows, validation_.layout.blocks(active.most_validation_rows, hardware_), active);
  }
  launch(validate_, 1, active);
}

}  // namespace hl::fused
