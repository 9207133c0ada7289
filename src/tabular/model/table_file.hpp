// A table model in an archive: members of which the first has the encoder.
#pragma once

#include "formats/model/archive.hpp"
#include "hotloop/table_model.hpp"

namespace hl::io {

void put_table_model(Archive& archive, const TableModel& model);
[[nodiscard]] bool has_encoder(const Archive& archive);
[[nodiscard]] TableModel get_table_model(const Archive& archive);

}  // namespace hl::io
