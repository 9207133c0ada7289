// What the commands that train share.
#pragma once

#include <atomic>

#include "arguments.hpp"

namespace hl::cli {

/// Set by a signal, once `stop_on_signals` has been called. Until then there is nothing to save, and a signal
/// ends the program at once. So does a Ctrl-C that comes after it has been set.
[[nodiscard]] const std::atomic<bool>& stop_flag();
void stop_on_signals();
[[nodiscard]] int interrupted_exit_code();

/// The settings, with --validation-file, and with a --target that lists several columns taken apart.
[[nodiscard]] TableSettings settings_for(const Arguments& arguments, const Table& table,
                                         const ReadOptions& reading);

/// Reads --test. Whatever is wrong with it should come to light before training.
[[nodiscard]] Table read_test(const Encoder& encoder, const Table& trained_on, const ReadOptions& options,
                              const Arguments& arguments);

}  // namespace hl::cli
