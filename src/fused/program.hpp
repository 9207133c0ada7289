// The fused kernels of one model and layout, ready to launch on the current stream.
#pragma once

#include "fused/stage_program.hpp"

namespace hl::fused {

[[nodiscard]] jit::Kernel load_kernel(const std::string& source, const char* name, jit::Kernel::Shape shape,
                                      Device device);

class Program {
 public:
  /// Compiles, unless a cache has the kernels. Only a program that `keeps_gradients` can run `backward`, and
  /// such a one can `train` only a model that clips.
  Program(const Model& model, const Layout& layout, DataFormat format, const Hardware& hardware,
          Device device, bool keeps_gradients);

  /// `arguments` has all but `step`, `parts`, `loss_count` and the slab.
  void train(Arguments arguments, int steps) const;
  /// One pass, which adds to the gradients.
  void backward(Arguments arguments) const;
  void predict(Arguments arguments) const;

 private:
  void load_rest(const Sources& sources);
  void launch(const jit::Kernel& kernel, i64 blocks, Arguments& arguments, bool early) const;
  void launch_on_tiles(const jit::Kernel& kernel, Arguments& arguments) const;
  [[nodiscard]] StageProgram::Launch for_stage(Arguments& arguments) const;
  void begin_run(Arguments& arguments) const;
  void launch_pass(Arguments& arguments) const;

  Model model_;
  Launcher launcher_;
  Layout layout_;
  Hardware hardware_;
  Device device_;
  StageProgram stage_;
  jit::Kernel pack_;
  jit::Kernel pass_;      ///< The rows phase, or the stream kernel.
  jit::Kernel gradient_;  ///< See GradientPlan.
  jit::Kernel update_;
  jit::Kernel apply_;  ///< If the model clips.
};

}  // namespace hl::fused
