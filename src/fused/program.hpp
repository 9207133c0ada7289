// The fused kernels of one model and layout, ready to launch on the current stream.
#pragma once

#include "fused/source.hpp"
#include "kernels/jit/module.hpp"

namespace hl::fused {

[[nodiscard]] jit::Kernel load_kernel(const std::string& source, const char* name, jit::Kernel::Shape shape,
                                      Device device);

/// For passing a rule or a schedule to a kernel.
template <class... Structs>
void* address_of(const std::variant<Structs...>& any) {
  return const_cast<void*>(std::visit([](const auto& chosen) -> const void* { return &chosen; }, any));
}

class Program {
 public:
  /// Compiles, unless a cache has the kernels.
  Program(const Model& model, const Layout& layout, DataFormat format, const Hardware& hardware,
          Device device);

  /// `arguments` has all but `step`, `parts` and `loss_count`.
  void train(Arguments arguments, int steps) const;
  void predict(Arguments arguments) const;

 private:
  void launch(const jit::Kernel& kernel, i64 blocks, Arguments& arguments, bool early) const;
  void pack(Arguments& arguments) const;

  Model model_;
  Layout layout_;
  Hardware hardware_;
  Device device_;
  jit::Kernel pack_;
  jit::Kernel pass_;    ///< The rows phase, or the stream kernel.
  jit::Kernel update_;  ///< What follows it in training.
};

}  // namespace hl::fused
