// The commands that run a trained model: eval and predict.
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "arguments.hpp"
#include "hotloop/atomic_file.hpp"
#include "hotloop/error.hpp"
#include "output.hpp"

namespace hl::cli {
namespace {

PredictOptions options_from(const Arguments& arguments) {
  // The fused executor has no fp32.
  const Precision usual =
      arguments.executor == Executor::Fused ? Precision::Auto : PredictOptions{Device::cpu()}.precision;
  return {device_named(arguments.device, arguments.quiet), arguments.executor,
          arguments.precision.value_or(usual)};
}

/// A signal that ends the program then leaves no half-written file behind.
void remove_on_signals(const std::filesystem::path& path) {
  static const char* doomed = nullptr;
  static std::string kept;
  kept = path;
  doomed = kept.c_str();
  const auto handler = [](int number) {
    ::unlink(doomed);
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);  // As under nohup.
  }
}

/// Prints the notes as it goes out of scope. Until then it holds back the signal that a closed pipe sends.
class FinalNotes {
 public:
  FinalNotes() {
    sigset_t pipe;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before_);
  }
  ~FinalNotes() {
    print_notes(notes);
    std::cerr.flush();  // It does not flush itself while an exception passes.
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }
  FinalNotes(const FinalNotes&) = delete;
  FinalNotes& operator=(const FinalNotes&) = delete;

  std::vector<std::string> notes;

 private:
  sigset_t before_{};
};

}  // namespace

int eval(const Arguments& arguments) {
  const TableModel model = TableModel::load(arguments.model);
  const Table table = model.encoder().read(arguments.data, arguments.reading);
  print_notes(table.notes());
  const Score score = model.evaluate(table, options_from(arguments));
  if (score.rows == 0) throw DataError(arguments.data + ": no row has a target");
  if (score.rows < table.rows())
    print_notes({text("Left out ", table.rows() - score.rows, " rows without a target.")});
  if (arguments.json) {
    print_json(json_of(score));
  } else {
    std::cout << words_for(score) << '\n';
  }
  return Success;
}

int predict(const Arguments& arguments) {
  check_outputs({{"--out", arguments.out}}, {{"the model", arguments.model}, {"the input", arguments.data}});
  const TableModel model = TableModel::load(arguments.model);
  std::optional<AtomicFile> file;
  if (!arguments.out.empty()) remove_on_signals(file.emplace(arguments.out).partial());
  const auto write = [&](std::string_view lines) {
    if (file) return file->write(lines);
    if (!(std::cout << lines).flush()) throw DataError("the standard output cannot be written");
  };
  const PredictOptions options = options_from(arguments);
  FinalNotes last;
  stream_predictions(write, model, arguments.data, arguments.reading, options, arguments.probabilities,
                     last.notes);
  if (file) file->commit();
  return Success;
}

}  // namespace hl::cli
