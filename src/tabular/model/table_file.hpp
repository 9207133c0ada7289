// A table model in an archive: members of which the first has the encoder.
#pragma once

#include "formats/model/archive.hpp"
#include "hotloop/table_model.hpp"

namespace hl::io {

/// The section of a model that a sweep found, and the key of a journal's heading.
inline constexpr const char* kSweepSection = "sweep";

void put_table_model(Archive& archive, const TableModel& model);
[[nodiscard]] TableModel get_table_model(const Archive& archive);

}  // namespace hl::io
