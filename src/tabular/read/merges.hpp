// Cells that differ in a file, and are the same in its table.
#pragma once

#include "tabular/read/data.hpp"

namespace hl::io {

/// Sets each column's respellings, and notes those and the numbers whose spellings may have told labels
/// apart.
void find_merges(TableData& table);

/// The remark on cells such as `example` that were taken as missing.
[[nodiscard]] std::string doubtful_missing(std::int64_t count, const std::string& example,
                                           bool among_categories);

}  // namespace hl::io
