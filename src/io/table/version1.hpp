// Tables as hotloop read them when it wrote files of version 1.
#pragma once

#include "hotloop/table.hpp"

namespace hl::io {

/// A copy in which most full blocks of 512 numbers are rounded to fp32. Such values tell where a row stands,
/// so they serve only to check the fingerprint in a stored run or sweep.
[[nodiscard]] Table narrowed_as_version1(const Table& table);

}  // namespace hl::io
