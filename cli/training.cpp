#include "training.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>

#include "hotloop/error.hpp"
#include "output.hpp"

namespace hl::cli {
namespace {

std::atomic<bool> stop = false;
std::atomic<int> stop_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> stopped_at;

void on_stop_signal(int number) {
  // `timeout` and some launchers send one signal twice: to the program, and to its group.
  constexpr std::chrono::milliseconds kEcho(50);
  const auto now = std::chrono::steady_clock::now();
  if (int none = 0; stop_signal.compare_exchange_strong(none, number)) {
    stopped_at = now;
    stop = true;
  } else if (number == SIGINT && stop && now - stopped_at.load() > kEcho) {
    _exit(128 + SIGINT);  // Files are replaced whole or not at all, so the last one written stands.
  }
}

Table read_to_score(const std::string& path, const Encoder& encoder, const Table& trained_on,
                    ReadOptions options, bool quiet) {
  // The encoder knows the columns' types, and the file may order them otherwise.
  options.categorical = options.numeric = {};
  Table table = encoder.read(path, options);
  // The training file's titles need not be this one's, and skipping them may have cost its header.
  if (options.skip_lines && trained_on.has_header() && !table.has_header()) {
    options.skip_lines.reset();
    Table whole = encoder.read(path, options);
    if (whole.has_header()) table = whole;
  }
  if (!quiet) print_notes(table.notes());
  static_cast<void>(encoder.encode_inputs(table, {}));
  const TargetRows rows = encoder.target_rows(table);
  if (std::ssize(rows.missing) == table.rows()) throw DataError(path + ": no row has a target");
  for (const auto* scored : {&rows.usable, &rows.unseen})
    static_cast<void>(encoder.encode_weights(table, *scored));
  return table;
}

}  // namespace

const std::atomic<bool>& stop_flag() { return stop; }

void stop_on_signals() {
  std::signal(SIGINT, on_stop_signal);
  std::signal(SIGTERM, on_stop_signal);
  if (std::signal(SIGHUP, on_stop_signal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // As under nohup.
  std::signal(SIGPIPE, SIG_IGN);  // The model matters more than the reader of the progress.
}

// Another rank may have got the signal.
int interrupted_exit_code() { return stop ? 128 + stop_signal : Failure; }

TableSettings settings_for(const Arguments& arguments, const Table& table, const ReadOptions& reading) {
  TableSettings settings = arguments.settings;
  const auto is_target = [&](const Column& column) { return column.name() == settings.target; };
  if (std::ranges::none_of(table.columns(), is_target)) {
    const std::vector<std::string> names = split(settings.target);
    settings.target = names[0];
    settings.more_targets.insert(settings.more_targets.begin(), names.begin() + 1, names.end());
  }
  if (!arguments.validation_file.empty()) {
    settings.validation_table = [=](const Encoder& encoder) {
      return read_to_score(arguments.validation_file, encoder, table, reading, arguments.quiet);
    };
  }
  return settings;
}

Table read_test(const Encoder& encoder, const Table& trained_on, const ReadOptions& options,
                const Arguments& arguments) {
  return read_to_score(arguments.test, encoder, trained_on, options, arguments.quiet);
}

}  // namespace hl::cli
