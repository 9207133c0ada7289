// The hotloop program. docs/command-line.md is its manual.
#include <csignal>
#include <iostream>

#include "arguments.hpp"
#include "hotloop/error.hpp"
#include "output.hpp"

namespace {

using hl::cli::ExitCode;

template <class... Errors>
bool is_one_of(const std::exception& error) {
  return (... || (dynamic_cast<const Errors*>(&error) != nullptr));
}

ExitCode code_for(const std::exception& error) {
  if (is_one_of<hl::ValueError>(error)) return ExitCode::BadUsage;
  if (is_one_of<hl::DataError, std::filesystem::filesystem_error>(error)) return ExitCode::BadFile;
  if (is_one_of<hl::DeviceError, hl::OutOfMemory, std::bad_alloc>(error)) return ExitCode::BadDevice;
  return is_one_of<hl::NonFiniteLoss>(error) ? ExitCode::Diverged : ExitCode::Failure;
}

}  // namespace

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size then fails a write, as a full disk does.
  const hl::cli::Arguments arguments = hl::cli::parse_arguments(argc, argv);
  const int code = arguments.command(arguments);
  if (!std::cout.flush()) throw hl::DataError("the standard output cannot be written");
  return code;
} catch (const std::exception& error) {
  std::cerr << "hotloop: "
            << (is_one_of<std::bad_alloc>(error) ? "out of memory" : hl::cli::printable(error.what()))
            << '\n';
  return code_for(error);
}
