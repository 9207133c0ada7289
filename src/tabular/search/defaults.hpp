// What a sweep searches and fixes unless it is told otherwise. It looks at the table's size alone.
#pragma once

#include "hotloop/table_training.hpp"

namespace hl::io {

/// Sets what differs from the defaults of a lone training, and comes before those.
void choose_sweep_defaults(TableSettings& settings, std::int64_t training_rows);

/// As for --search. `usual` has all its defaults chosen.
[[nodiscard]] std::vector<std::string> default_search(const TableSettings& usual, const Encoder& encoder);

}  // namespace hl::io
