// Kernels that are generated for a formula and the types and layouts of its operands.
#pragma once

#include <span>
#include <string>

#include "hotloop/device.hpp"
#include "kernels/formula/formula.hpp"

namespace hl::formula {

struct Use {
  const Formula* formula;
  Operands operands;
};

/// Of a kernel `formula_N(Operands)` for each, in which a thread takes one element.
[[nodiscard]] std::string program_source(std::span<const Use> uses);
/// Compiles those that are new as one program, which takes little longer than one of them does.
void compile(std::span<const Use> uses, Device device);
/// Compiles it if need be. False if NVRTC is not there.
[[nodiscard]] bool launch(const Use& use, Device device);

}  // namespace hl::formula
