// Compiles CUDA source when the program runs, with NVRTC. This needs no GPU.
#pragma once

#include <string>

namespace hl::jit {

/// Fast takes the hardware's own division, square root, logarithm, sine and tanh, whose errors are far below
/// those of bf16 products.
enum class Math : bool { Exact, Fast };

/// Why NVRTC cannot compile for the architecture; empty if it can.
[[nodiscard]] std::string compiler_problem(int architecture);

/// Machine code for `source`, which may include the embedded headers: from the disk cache if it is there.
/// Throws DeviceError with the compiler's messages.
[[nodiscard]] std::string compile(const std::string& source, int architecture, Math math);

}  // namespace hl::jit
