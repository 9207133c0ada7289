// Convolution and pooling in kernels that are compiled for their window. They run on the current stream.
#pragma once

#include <array>
#include <string>

#include "hotloop/device.hpp"
#include "hotloop/dtype.hpp"
#include "kernels/images/plan.hpp"
#include "kernels/jit/module.hpp"

namespace hl::images {

[[nodiscard]] bool has_kernels(const rows::Window& window, DType dtype, Device device);

/// With no filters, that of pooling.
[[nodiscard]] std::string program_source(const rows::Window& window, i32 filters, int architecture);

class Kernels {
 public:
  /// Compiles them at their first use. With no filters, those of pooling.
  static const Kernels& of(const rows::Window& window, i32 filters, Device device);

  /// It sets `splits` and `parts`.
  void convolve(rows::Convolved gives, Arguments arguments) const;
  /// As rows::Pool, or else rows::Spread.
  void pool(rows::Pool work, bool spreads, i64 images) const;

 private:
  Kernels(const rows::Window& window, i32 filters, Device device);
  void launch(std::size_t kernel, i64 blocks, void* first, void* second = nullptr) const;

  rows::Window window_;
  i32 filters_;
  Device device_;
  std::array<jit::Kernel, 4> kernels_;
};

}  // namespace hl::images
