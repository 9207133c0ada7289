// Tables as hotloop read them when it wrote files of version 1.
#pragma once

#include "hotloop/encoder.hpp"

namespace hl::io {

/// A copy in which most full blocks of 512 numbers are rounded to fp32. Such values tell where a row stands,
/// so they serve only to check the fingerprint in a stored run or sweep.
[[nodiscard]] Table narrowed_as_version1(const Table& table);

/// Encoder::to_json without what later versions added, since a sweep's fingerprint covers that text.
[[nodiscard]] std::string json_as_version1(const Encoder& encoder);

/// With dates as version 1 encoded them, so that the fingerprint of a table stays what it was.
[[nodiscard]] Encoder fit_as_version1(const Table& table, EncoderOptions options);

}  // namespace hl::io
