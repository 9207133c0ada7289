// Launches a model's fused kernels on the current stream.
#pragma once

#include <array>
#include <vector>

#include "fused/model.hpp"
#include "kernels/jit/module.hpp"

namespace hl::fused {

class Launcher {
 public:
  Launcher() = default;
  Launcher(const Model& model, Device device)
      : rule_(words_of(model.rule)), schedule_(words_of(model.schedule)), device_(device) {}

  /// `arguments` is the kernel's first parameter. The rule and the schedule follow, for those that take them.
  void operator()(const jit::Kernel& kernel, i64 blocks, void* arguments, bool early, i64 members = 1) const {
    std::array<void*, 3> parameters{arguments, const_cast<u32*>(rule_.data()),
                                    const_cast<u32*>(schedule_.data())};
    kernel.launch(blocks, parameters.data(), early, Stream::current(device_), members);
  }

 private:
  std::vector<u32> rule_, schedule_;
  Device device_ = Device::cpu();
};

}  // namespace hl::fused
