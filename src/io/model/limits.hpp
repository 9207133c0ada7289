// Limits that hold for a model both in memory and in a file.
#pragma once

#include <cstdint>

namespace hl::io {

inline constexpr std::int64_t kMaxMembers = 1000;

}  // namespace hl::io
