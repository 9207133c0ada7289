#include "training.hpp"

#include <unistd.h>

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

Table read_test(const Encoder& encoder, const Table& trained_on, ReadOptions options,
                const Arguments& arguments) {
  // The encoder knows the columns' types, and the file may order them otherwise.
  options.categorical = options.numeric = {};
  Table test = encoder.read(arguments.test, options);
  // The training file's titles need not be this one's, and skipping them may have cost its header.
  if (options.skip_lines && trained_on.has_header() && !test.has_header()) {
    options.skip_lines.reset();
    Table whole = encoder.read(arguments.test, options);
    if (whole.has_header()) test = whole;
  }
  if (!arguments.quiet) print_notes(test.notes());
  static_cast<void>(encoder.encode_inputs(test, {}));
  if (std::ssize(encoder.target_rows(test).missing) == test.rows())
    throw DataError(arguments.test + ": no row has a target");
  return test;
}

}  // namespace hl::cli
