// The kernels of a model's input stage, ready to launch on the current stream. For a model that has none, all
// of this does nothing.
#pragma once

#include "fused/launcher.hpp"
#include "fused/source.hpp"

namespace hl::fused {

class StageProgram {
 public:
  struct Launch {
    void* arguments;  ///< The kernels' first parameter.
    i64 rows;         ///< The most in a batch.
    i64 members;
    bool early;
  };

  StageProgram() = default;
  StageProgram(const Model& model, const Sources& sources, const Hardware& hardware, Device device);

  /// Before the pass.
  void forward(const Launch& launch) const;
  /// After the kernel that follows the pass.
  void backward(const Launch& launch) const;
  /// After fused_apply.
  void apply(const Launch& launch) const;

 private:
  /// For the pairs that a block can hold, and for the rest.
  struct OnPairs {
    jit::Kernel held, direct;
  };

  void run(const jit::Kernel& kernel, i64 blocks, PairRange range, const Launch& launch) const;
  void run(const OnPairs& kernels, const Launch& launch) const;
  void update_with(const jit::Kernel& kernel, const Launch& launch) const;

  StagePlan plan_{};
  i64 copies_ = 0;
  std::vector<i64> entries_;  ///< Of each pair's table.
  i64 most_held_ = 0;
  i64 multiprocessors_ = 0;
  Launcher launcher_;
  Device device_ = Device::cpu();
  jit::Kernel gather_, measure_, update_, apply_;
  OnPairs look_up_, scatter_;
};

}  // namespace hl::fused
