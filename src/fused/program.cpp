#include "fused/program.hpp"

#include <array>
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
    : model_(model),
      rule_(words_of(model.rule)),
      schedule_(words_of(model.schedule)),
      layout_(layout),
      hardware_(hardware),
      device_(device) {
  const Sources sources = program_sources(model, layout, format, hardware, keeps_gradients);
  const std::optional<StreamPlan>& stream = layout.stream;
  std::future<StageProgram> stage =
      std::async(sources.stage.empty() ? std::launch::deferred : std::launch::async,
                 [&] { return StageProgram(model, sources, hardware, device); });
  std::future<jit::Kernel> update;
  if (!sources.rest.empty()) {
    update = std::async(std::launch::async, [&] {
      return stream ? load_kernel(sources.rest, "fused_stream_update", {kGatherWarps * kWarp}, device)
                    : load_kernel(sources.rest, "fused_weights",
                                  {layout.weights.warps * kWarp, layout.weights.shared_bytes()}, device);
    });
  }
  pack_ = load_kernel(sources.pass, "fused_pack", {kTileWarps * kWarp}, device);
  pass_ = stream ? load_kernel(sources.pass, "fused_stream",
                               {stream->all_warps() * kWarp, stream->shared_bytes()}, device)
                 : load_kernel(sources.pass, "fused_rows",
                               {layout.rows.warps * kWarp, layout.rows.shared_bytes(), layout.rows.cluster},
                               device);
  stage_ = stage.get();
  if (update.valid()) update_ = update.get();
  if (!sources.rest.empty() && model.clips)
    apply_ = load_kernel(sources.rest, "fused_apply", {kTileWarps * kWarp}, device);
}

void Program::launch(const jit::Kernel& kernel, i64 blocks, Arguments& arguments, bool early) const {
  std::array<void*, 3> parameters{&arguments, const_cast<u32*>(rule_.data()),
                                  const_cast<u32*>(schedule_.data())};
  kernel.launch(blocks, parameters.data(), early && hardware_.hopper, Stream::current(device_));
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
  launch(pass_, layout_.blocks(arguments.batching.most_rows(), hardware_), arguments,
         arguments.step > 0 || (arguments.batching.batches_per_epoch == 0 && !network.drops()));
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
  launch_on_tiles(pack_, arguments);
  stage_.forward(for_stage(arguments));
  launch(pass_, layout_.blocks(arguments.batching.batch, hardware_), arguments, /*early=*/true);
}

}  // namespace hl::fused
