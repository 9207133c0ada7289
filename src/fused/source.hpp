// The program that is compiled for one model: its constants and type names, then the kernels' own headers.
#pragma once

#include <string>
#include <vector>

#include "fused/layout.hpp"
#include "hotloop/dtype.hpp"
#include "kernels/catalog.hpp"

namespace hl::fused {

/// The scalar struct of an operation. A Fork and a Join have none.
using AnyFunction = std::variant<std::monostate, AnyActivation, AnyRowFunction, SeededDropout>;

struct Model {
  Network network{};
  std::vector<AnyFunction> functions{};  ///< One for each operation.
  std::vector<u32> settings{};           ///< See Arguments.
  AnyLoss loss{};
  AnyRule rule{};
  AnySchedule schedule{};
  bool averages = false;

  /// Call this first.
  void set_loss(const AnyLoss& chosen);
  /// Adds an operation on the level of the last layer so far. There must be room for it.
  void add(Op::Kind kind, const AnyFunction& function = {}, int needs = 0, int other = 0);
};

/// How the rows are stored.
struct DataFormat {
  DType inputs;
  bool aligned;  ///< Any four features from a multiple of four can be loaded at once.
  DType targets;
  bool has_weights;

  auto operator<=>(const DataFormat&) const = default;
};

/// Two programs, so that they can be compiled side by side.
struct Sources {
  std::string pass;  ///< With fused_pack and the kernel that takes the rows.
  std::string rest;  ///< With the kernels that follow it in training; empty if there are none.
};

[[nodiscard]] Sources program_sources(const Model& model, const Layout& layout, DataFormat format,
                                      const Hardware& hardware);

}  // namespace hl::fused
