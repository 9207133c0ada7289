// The nodes of a graph as C statements, for one row.
#pragma once

#include <string>

#include "formats/export/c_memory.hpp"

namespace hl::io::c {

/// They may call @_linear, @_normalize and @_softmax.
[[nodiscard]] std::string statements(const FrozenModel& model, Memory& memory);

}  // namespace hl::io::c
