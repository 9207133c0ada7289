// Notes on what in a table makes a score mislead. Each function adds one to `notes`, or none.
#pragma once

#include "tabular/model/split.hpp"

namespace hl::io {

/// Amounts far from all the others. `order` is that of rows_by_target.
void note_far_targets(const Column& target, Encoder::Rows order, std::vector<std::string>& notes);

/// Classes of one row, which cannot be held out. `order` is that of rows_by_target.
void note_lone_classes(const Column& target, Encoder::Rows order, std::vector<std::string>& notes);

/// Which groups or times are held out.
void note_split(const Table& table, const TableSettings& settings, const Split& split,
                std::vector<std::string>& notes);

/// What a classifier without validation rows goes without.
void note_no_calibration(const TableSettings& settings, std::vector<std::string>& notes);

/// Validation rows, which are those of `other`, that equal a training row in the target and in all that
/// `encoder` reads.
void note_repeated_rows(const Table& table, const Table& other, const Encoder& encoder, const Split& split,
                        std::vector<std::string>& notes);

}  // namespace hl::io
