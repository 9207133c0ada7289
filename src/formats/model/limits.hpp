// Limits that hold for a model both in memory and in a file.
#pragma once

#include <cstdint>

namespace hl::io {

inline constexpr std::int64_t kMaxMembers = 1000;
inline constexpr int kMaxLayers = 4096;
/// The safetensors format's own limit.
inline constexpr unsigned kMaxModelHeaderBytes = 100'000'000;

}  // namespace hl::io
