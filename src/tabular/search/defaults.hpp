// What a sweep searches and fixes unless it is told otherwise. It looks at the table's size and kind,
// and `auto` also at whether the device is a GPU.
#pragma once

#include "hotloop/table_training.hpp"

namespace hl::io {

/// Sets what differs from the defaults of a lone training, and comes before those.
void choose_sweep_defaults(TableSettings& settings, std::int64_t training_rows);

/// As for --search. `usual` has all its defaults chosen.
[[nodiscard]] std::vector<std::string> default_search(const TableSettings& usual, const Encoder& encoder);

/// Sets what all trials of `auto` share, unless the user has. It comes before the encoder is fitted.
void choose_auto_encoding(TableSettings& settings, const Table& table, Device device);
/// Likewise, once that is.
void choose_auto_defaults(TableSettings& settings, const Encoder& encoder, std::int64_t training_rows,
                          Device device);

/// Trials that train about equally long.
struct AutoRound {
  std::vector<std::string> search;
  std::int64_t trials;
};

/// From the shortest to the longest, with the same settings in each `search`. They have `trials` in all, if
/// that is set.
[[nodiscard]] std::vector<AutoRound> auto_rounds(const TableSettings& fixed, const Encoder& encoder,
                                                 std::int64_t training_rows,
                                                 std::optional<std::int64_t> trials, Device device);

[[nodiscard]] inline std::int64_t auto_members(Device device) { return device.is_cuda() ? 24 : 8; }

}  // namespace hl::io
