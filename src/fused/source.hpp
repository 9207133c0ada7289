// The program that is compiled for one model: its constants and type names, then the kernels' own headers.
#pragma once

#include <string>

#include "fused/layout.hpp"
#include "hotloop/dtype.hpp"

namespace hl::fused {

/// How the rows are stored.
struct DataFormat {
  DType inputs;
  bool aligned;  ///< Any four features from a multiple of four can be loaded at once.
  DType targets;
  bool has_weights;
  bool expands = false;  ///< See math::Expansion.

  auto operator<=>(const DataFormat&) const = default;
};

/// Separate programs, so that they can be compiled side by side.
struct Sources {
  std::string pass;   ///< With the kernel that takes the rows.
  std::string rest;   ///< With fused_pack, and the kernels that follow the pass in training.
  std::string stage;  ///< With those of the input stage; empty if there is none.
  bool trains = false;
};

/// With `keeps_gradients`, the kernel after the pass adds the gradients to a flat buffer, and updates
/// nothing.
[[nodiscard]] Sources program_sources(const Model& model, const Layout& layout, DataFormat format,
                                      const Hardware& hardware, bool keeps_gradients = false);

}  // namespace hl::fused
