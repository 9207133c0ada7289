#include "kernels/fused/population_program.hpp"

#include <algorithm>
#include <array>
#include <future>

#include "kernels/fused/program.hpp"

namespace hl::fused {

PopulationProgram::PopulationProgram(const Model& model, const Layout& training,
                                     const std::optional<Layout>& validation, DataFormat format,
                                     const Hardware& hardware, Device device)
    : model_(model), hardware_(hardware), device_(device) {
  const auto load_pass = [&](const Layout& layout) {
    const std::string source = program_sources(model, layout, format, hardware).pass;
    if (const std::optional<ResidentPlan>& plan = layout.resident)
      return Pass{layout,
                  {},
                  load_kernel(source, "fused_resident", {ResidentPlan::kWarps * kWarp, plan->shared_bytes()},
                              device)};
    return Pass{
        layout, load_kernel(source, "fused_pack", {kTileWarps * kWarp}, device),
        load_kernel(source, "fused_rows", {layout.rows.warps * kWarp, layout.rows.shared_bytes()}, device)};
  };
  std::future<Pass> trains = std::async(std::launch::async, load_pass, training);
  std::future<Pass> validates;
  if (validation) validates = std::async(std::launch::async, load_pass, *validation);
  const std::string rest = program_sources(model, training, format, hardware).rest;
  judge_ = load_kernel(rest, "fused_judge", {kJudgeWarps * kWarp}, device);
  if (!training.resident)
    weights_ = load_kernel(rest, "fused_weights",
                           {training.weights.warps * kWarp, training.weights.shared_bytes()}, device);
  training_ = trains.get();
  if (validation) validation_ = validates.get();
}

void PopulationProgram::launch(const jit::Kernel& kernel, i64 blocks, Crowd& crowd) const {
  std::array<void*, 3> parameters{&crowd.roll, address_of(model_.rule), address_of(model_.schedule)};
  kernel.launch(blocks, parameters.data(), /*early=*/false, Stream::current(device_), crowd.members);
}

void PopulationProgram::train(Crowd crowd, i64 first_batch, i64 steps) const {
  const Layout& layout = training_.layout;
  Roll& roll = crowd.roll;
  for (i64 done = 0; done < steps; done += roll.steps) {
    roll.first_batch = first_batch + done;
    roll.steps = static_cast<int>(std::min<i64>(steps - done, ResidentPlan::kMostSteps));
    roll.step = 0;
    if (layout.resident) {
      launch(training_.rows, 1, crowd);
      continue;
    }
    launch(training_.pack, pack_blocks(), crowd);
    for (; roll.step < roll.steps; ++roll.step) {
      launch(training_.rows, layout.blocks(crowd.most_rows, hardware_), crowd);
      launch(weights_, layout.weights.patches_below(model_.network, model_.network.matrices()) + 1, crowd);
    }
  }
}

void PopulationProgram::end_epoch(Crowd crowd) const {
  crowd.roll.validates = true;
  if (crowd.most_validation_rows > 0) {
    launch(validation_.pack, pack_blocks(), crowd);
    launch(validation_.rows, validation_.layout.blocks(crowd.most_validation_rows, hardware_), crowd);
  }
  launch(judge_, 1, crowd);
}

}  // namespace hl::fused
