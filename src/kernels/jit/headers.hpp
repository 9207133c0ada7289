// The device headers' text, which the build embeds for NVRTC.
#pragma once

#include <span>

namespace hl::jit {

struct Header {
  const char* name;  ///< As it is included.
  const char* text;
};

[[nodiscard]] std::span<const Header> embedded_headers();

}  // namespace hl::jit
