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
                 Device device)
    : model_(model), layout_(layout), hardware_(hardware), device_(device) {
  const Sources sources = program_sources(model, layout, format, hardware);
  const std::optional<StreamPlan>& stream = layout.stream;
  std::future<jit::Kernel> update;
  if (!sources.rest.empty()) {
    update = std::async(std::launch::async, [&] {
      return stream ? load_kernel(sources.rest, "fused_stream_update", {kGatherWarps * kWarp}, device)
                    : load_kernel(sources.rest, "fused_weights",
                                  {layout.weights.warps * kWarp, layout.weights.shared_bytes()}, device);
    });
  }
  pack_ = load_kernel(sources.pass, "fused_pack", {kTileWarps * kWarp}, device);
  pass_ =
      stream
          ? load_kernel(sources.pass, "fused_stream", {stream->warps * kWarp, stream->shared_bytes()}, device)
          : load_kernel(sources.pass, "fused_rows",
                        {layout.rows.warps * kWarp, layout.rows.shared_bytes(), layout.rows.cluster}, device);
  if (update.valid()) update_ = update.get();
}

void Program::launch(const jit::Kernel& kernel, i64 blocks, Arguments& arguments, bool early) const {
  std::array<void*, 3> parameters{&arguments, address_of(model_.rule), address_of(model_.schedule)};
  kernel.launch(blocks, parameters.data(), early && hardware_.hopper, Stream::current(device_));
}

void Program::pack(Arguments& arguments) const {
  launch(pack_, ceil_div(model_.network.matrix_tiles(), kTileWarps), arguments, /*early=*/true);
}

void Program::train(Arguments arguments, int steps) const {
  const Network& network = model_.network;
  const i64 blocks = layout_.blocks(arguments.batching.most_rows(), hardware_);
  const i64 updaters =
      layout_.stream ? network.matrix_tiles() : layout_.weights.patches_below(network, network.matrices());
  layout_.count_parts(arguments, hardware_);
  pack(arguments);
  for (arguments.step = 0; arguments.step < steps; ++arguments.step) {
    // A pass finds its batch before it waits, so the first must not overtake the noting of the origin.
    launch(pass_, blocks, arguments,
           arguments.step > 0 || (arguments.batching.batches_per_epoch == 0 && !network.drops()));
    launch(update_, updaters + 1, arguments, /*early=*/true);
  }
}

void Program::predict(Arguments arguments) const {
  pack(arguments);
  launch(pass_, layout_.blocks(arguments.batching.batch, hardware_), arguments, /*early=*/true);
}

}  // namespace hl::fused
