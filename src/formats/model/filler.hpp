// Tells filler from the JSON that hotloop writes, before any of it takes memory.
#pragma once

#include <string_view>

namespace hl::io {

/// Throws ValueError for JSON that nests too deep, or that is large anywhere but in the lists that grow with
/// a model. It does not check the syntax.
void refuse_filler(std::string_view json);

}  // namespace hl::io
