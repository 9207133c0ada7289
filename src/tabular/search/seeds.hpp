// Every random number of a sweep follows from its seed and a position, and not from what else has run.
#pragma once

#include <cstdint>

#include "math/random.hpp"

namespace hl::io {

enum class Purpose : std::uint8_t { Grid, Range, Fold, Refit };

[[nodiscard]] inline std::uint64_t seed_for(std::uint64_t seed, Purpose purpose, std::int64_t first = 0,
                                            std::int64_t second = 0) {
  using math::derive_seed;
  return derive_seed(derive_seed(derive_seed(seed, static_cast<std::uint64_t>(purpose)), first), second);
}

}  // namespace hl::io
