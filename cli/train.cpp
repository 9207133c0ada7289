#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "arguments.hpp"
#include "hotloop/error.hpp"
#include "output.hpp"
#include "training.hpp"

namespace hl::cli {
namespace {

void print_plan(const TableTraining& training) {
  print_notes(training.notes);
  std::string widths = text(training.model.network().input_width());
  for (const std::int64_t width : training.settings.hidden.value_or(Shape())) widths += text("-", width);
  std::cerr << text("Training a ", widths, "-", training.model.network().output_width(), " network on ",
                    training.training_rows.size(), " rows, with ", training.validation_rows.size(),
                    " held out, for up to ", counted(training.settings.epochs.value_or(0), "epoch"), " (",
                    training.device.name(), ", ", to_string(training.executor), ", ",
                    to_string(training.precision), ").\n");
}

/// Prints the first epoch, and then one a second at most: a GPU may finish thousands in that time.
class EpochPrinter {
 public:
  void operator()(const Epoch& epoch) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_) return;
    next_ = now + std::chrono::seconds(1);
    std::string line = text("epoch ", epoch.number, ": loss ", std::setprecision(4), epoch.loss);
    if (const std::optional<Metrics>& seen = epoch.validation) {
      line += text(", validation loss ", std::setprecision(4), seen->loss);
      if (!std::isnan(seen->accuracy)) line += text(", accuracy ", std::setprecision(4), seen->accuracy);
    }
    std::cerr << line + '\n';
  }

 private:
  std::chrono::steady_clock::time_point next_;
};

/// A resumed run reads its files as before, unless told otherwise.
ReadOptions reading_for(const Arguments& arguments) {
  std::error_code ignored;
  if (!arguments.resume || !std::filesystem::is_regular_file(arguments.out, ignored))
    return arguments.reading;
  return TableModel::load(arguments.out).encoder().training_options(arguments.reading);
}

void print_result(const TableTraining& training, const Table& table, const std::optional<Table>& test,
                  const Arguments& arguments) {
  const std::int64_t epochs = training.epochs.empty() ? 0 : training.epochs.back().number;
  Json result{{"model", arguments.out},
              {"task", to_string(training.settings.task)},
              {"rows", training.training_rows.size()},
              {"epochs", epochs},
              {"best_epoch", training.best_epoch},
              {"seconds", training.seconds},
              {"device", to_string(training.device)},
              {"executor", to_string(training.executor)},
              {"precision", to_string(training.precision)},
              {"metric", key_of(training.settings.metric.value_or(usual_metric(training.model.encoder())))}};
  std::string words =
      text("saved ", printable(arguments.out), " after ", counted(epochs, "epoch"),
           training.best_epoch > 0 ? text(", with the weights of epoch ", training.best_epoch) : "", "\n");
  const auto add = [&](const char* name, const Score& score) {
    result[name] = json_of(score);
    words += text(name, ": ", words_for(score), "\n");
  };
  const PredictOptions options{.device = training.device};
  if (!training.validation_rows.empty())
    add("validation", training.model.evaluate(training.validation_table.value_or(table),
                                              training.validation_rows, options));
  if (test) add("test", training.model.evaluate(*test, options));
  if (arguments.json) return print_json(result);
  std::cout << words;
}

}  // namespace

int train(const Arguments& arguments) {
  if (arguments.settings.target.empty() && !arguments.resume) throw ValueError("--target is required");
  check_outputs({{"--out", arguments.out}, {"--report", arguments.report}},
                {{"the input", arguments.data},
                 {"the test file", arguments.test},
                 {"the validation file", arguments.validation_file}});
  TableRun run{.device = device_named(arguments.device, arguments.quiet),
               .executor = arguments.executor,
               .precision = arguments.precision.value_or(Precision::Auto),
               .out = arguments.out,
               .resume = arguments.resume,
               .data_budget = arguments.memory_budget,
               .stop = &stop_flag()};
  run.save_every = arguments.save_every.value_or(run.save_every);
  const ReadOptions reading = reading_for(arguments);
  const Table table = read_table(arguments.data, reading);
  std::optional<Table> test;
  run.on_start = [&](const TableTraining& training) {
    if (!arguments.test.empty()) test = read_test(training.model.encoder(), table, reading, arguments);
    stop_on_signals();
    if (!arguments.quiet) print_plan(training);
  };
  if (!arguments.quiet) run.on_epoch = EpochPrinter();

  const TableTraining training = train_table(table, settings_for(arguments, table, reading), run);
  if (training.stopped) {
    print_notes({text("Interrupted. Saved a checkpoint to ", arguments.out, "; add --resume to go on.")});
    return interrupted_exit_code();
  }
  print_result(training, table, test, arguments);
  if (!arguments.report.empty()) write_report(training, table, arguments.report, test);
  return Success;
}

}  // namespace hl::cli
