// The commands that run a trained model: eval and predict.
#include <unistd.h>

#include <csignal>
#include <iomanip>
#include <iostream>

#include "arguments.hpp"
#include "hotloop/atomic_file.hpp"
#include "hotloop/error.hpp"
#include "hotloop/importance.hpp"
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
  const Encoder& encoder = model.encoder();
  const Metric metric = arguments.settings.metric.value_or(usual_metric(encoder));
  require_metric_for(encoder.target().task, metric);
  const Table table = encoder.read(arguments.data, arguments.reading);
  print_notes(table.notes());
  const PredictOptions options = options_from(arguments);
  const Score score = model.evaluate(table, options);
  if (score.rows == 0) throw DataError(arguments.data + ": no row has a target");
  if (score.rows < table.rows())
    print_notes({text("Left out ", table.rows() - score.rows, " rows without a target.")});
  if (!encoder.weight().empty() && !score.weighted)
    print_notes({text("The file lacks the weights '", encoder.weight(), "', so its rows count alike.")});
  Json result = json_of(score);
  std::vector<std::vector<std::string>> lines{{"column", to_string(metric) + " worse by", "deviation"}};
  if (arguments.importance) {
    result["metric"] = key_of(metric);
    for (const Importance& own :
         permutation_importance(model, table, {.metric = metric, .predicting = options})) {
      result["importance"].push_back(
          {{"column", own.column}, {"mean", own.mean}, {"deviation", own.deviation}});
      lines.push_back({printable(own.column), text(std::setprecision(4), own.mean),
                       text(std::setprecision(2), own.deviation)});
    }
  }
  if (arguments.json) {
    print_json(result);
  } else {
    std::cout << words_for(score) << '\n';
    if (arguments.importance) print_aligned(lines);
  }
  return Success;
}

int predict(const Arguments& arguments) {
  check_outputs({{"--out", arguments.out, /*takes_table=*/true}},
                {{"the model", arguments.model}, {"the input", arguments.data}});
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
                     last.notes, arguments.interval);
  if (!file) return Success;
  file->commit();
  const std::filesystem::path ending = std::filesystem::path(arguments.out).extension();
  if (ending == ".parquet" || ending == ".xlsx" || ending == ".npy" || ending == ".npz" || ending == ".json")
    last.notes.push_back(
        text(arguments.out, " is a CSV file, whatever its name: predict writes nothing else."));
  return Success;
}

}  // namespace hl::cli
