#include "fused/program.hpp"

#include <future>

namespace hl::fused {

jit::Kernel load_kernel(const std::string& source, const char* name, jit::Kernel::Shape shape,
                        Device device) {
  const jit::Kernel kernel(source, name, shape, device, jit::Math::Fast);
  kernel.prefer_shared_memory(device);
  return kernel;
}

Program::Program(const Model& model, const Layout& layout, DataFormat format, const Hardware& hardware,
                 Device device, bool keeps_gradients)
    : model_(model), launcher_(model, device), layout_(layout), hardware_(hardware), device_(device) {
  const Sources sources = program_sources(model, layout, format, hardware, keeps_gradients);
  const std::optional<StreamPlan>& stream = layout.stream;
  std::future<StageProgram> stage =
      std::async(sources.stage.empty() ? std::launch::deferred : std::launch::async,
                 [&] { return StageProgram(model, sources, hardware, device); });
  std::future<void> rest = std::async(std::launch::async, [&] { load_rest(sources); });
  pass_ = stream ? load_kernel(sources.pass, "fused_stream",
                               {stream->all_warps() * kWarp, stream->shared_bytes()}, device)
                 : load_kernel(sources.pass, "fused_rows",
                               {layout.rows.warps * kWarp, layout.rows.shared_bytes(), layout.rows.cluster},
                               device);
  stage_ = stage.get();
  rest.get();
}

void Program::load_rest(const Sources& sources) {
  const auto load = [&](const char* name, int warps, int shared_bytes = 0) {
    return load_kernel(sources.rest, name, {warps * kWarp, shared_bytes}, device_);
  };
  pack_ = load("fused_pack", kTileWarps);
  if (!sources.trains) return;
  update_ = layout_.stream ? load("fused_stream_update", layout_.stream->gather_warps())
                           : load("fused_weights", layout_.weights.warps, layout_.weights.shared_bytes());
  if (layout_.gradient_plan())
    gradient_ = load("fused_stream_gradient", GradientPlan::kWarps, GradientPlan::kSharedBytes);
  if (model_.clips) apply_ = load("fused_apply", kTileWarps);
}

void Program::launch(const jit::Kernel& kernel, i64 blocks, Arguments& arguments, bool early) const {
  launcher_(kernel, blocks, &arguments, early && hardware_.hopper);
}

void Program::launch_on_tiles(const jit::Kernel& kernel, Arguments& arguments) const {
  launch(kernel, ceil_div(model_.network.matrix_tiles(), kTileWarps), arguments, /*early=*/true);
}

StageProgram::Launch Program::for_stage(Arguments& arguments) const {
  return {&arguments, arguments.batching.most_rows(), 1, hardware_.hopper};
}

void Program::begin_run(Arguments& arguments) const {
  layout_.count_parts(arguments, hardware_);
  arguments.step = 0;
  launch_on_tiles(pack_, arguments);
}

void Program::launch_pass(Arguments& arguments) const {
  const Network& network = model_.network;
  const i64 updaters =
      layout_.stream ? network.matrix_tiles() : layout_.weights.patches_below(network, network.matrices());
  stage_.forward(for_stage(arguments));
  // A pass finds its batch before it waits, so the first must not overtake the noting of the origin.
  const bool early = arguments.step > 0 || (arguments.batching.batches_per_epoch == 0 && !network.drops());
  const i64 rows = arguments.batching.most_rows();
  const i64 slab = layout_.slab_rows(rows, hardware_);
  Arguments own = arguments;
  for (own.slab_first = 0; own.slab_first < rows; own.slab_first += slab) {
    const i64 blocks = layout_.blocks(rows, hardware_);
    own.slab_end = own.slab_first + slab;
    launch(pass_, blocks, own, early || own.slab_first > 0);
    if (const std::optional<GradientPlan> plan = layout_.gradient_plan())
      launch(gradient_, i64{plan->patches()} * own.parts, own, /*early=*/true);
    own.losses += blocks * layout_.warps();
  }
  launch(update_, updaters + 1, arguments, /*early=*/true);
  stage_.backward(for_stage(arguments));
}

void Program::train(Arguments arguments, int steps) const {
  for (begin_run(arguments); arguments.step < steps; ++arguments.step) {
    launch_pass(arguments);
    if (!model_.clips) continue;
    launch_on_tiles(apply_, arguments);
    stage_.apply(for_stage(arguments));
  }
}

void Program::backward(Arguments arguments) const {
  begin_run(arguments);
  launch_pass(arguments);
}

void Program::predict(Arguments arguments) const {
  arguments.slab_end = arguments.batching.batch;
  launch_on_tiles(pack_, arguments);
  stage_.forward(for_stage(arguments));
  launch(pass_, layout_.blocks(arguments.batching.batch, hardware_), arguments, /*early=*/true);
}

}  // namespace hl::fused
