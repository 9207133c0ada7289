#include "training.hpp"

#include <csignal>

#include "hotloop/error.hpp"
#include "output.hpp"

namespace hl::cli {
namespace {

std::atomic<bool> stop = false;
std::atomic<int> stop_signal = 0;

}  // namespace

const std::atomic<bool>& stop_flag() { return stop; }

void stop_on_signals() {
  const auto handler = [](int number) {
    stop_signal = number;
    stop = true;
  };
  std::signal(SIGINT, handler);
  std::signal(SIGTERM, handler);
  if (std::signal(SIGHUP, handler) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // As under nohup.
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
