// The program that is compiled for one model: its constants and type names, then the kernels' own headers.
#pragma once

#include <string>
#include <vector>

#include "hotloop/dtype.hpp"
#include "kernels/catalog.hpp"
#include "kernels/fused/layout.hpp"

namespace hl::fused {

struct Model {
  Network network{};
  std::vector<AnyActivation> activations{};  ///< One after each layer but the last.
  AnyLoss loss{};
  AnyRule rule{};
  AnySchedule schedule{};
};

/// How the rows are stored.
struct DataFormat {
  DType inputs;
  bool aligned;  ///< Any four features from a multiple of four can be loaded at once.
  DType targets;

  auto operator<=>(const DataFormat&) const = default;
};

[[nodiscard]] std::string program_source(const Model& model, const Layout& layout, DataFormat format,
                                         const Hardware& hardware);

}  // namespace hl::fused
