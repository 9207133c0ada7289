#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>

#include "hotloop/error.hpp"
#include "output.hpp"

namespace hl::cli {
namespace {

/// CLI11 alone would wrap a negative seed around, clamp a number that is too large, and read 010 as octal.
template <class Number>
Number parse_number(const std::string& word) {
  Number value = 0;
  const char* end = word.data() + word.size();
  const auto [last, error] = std::from_chars(word.data(), end, value);
  if (error == std::errc::result_out_of_range) throw ValueError(word + " is out of range");
  if (error != std::errc() || last != end || word.starts_with('-') ||
      !std::isfinite(static_cast<double>(value)))
    throw ValueError("'" + word + "' is not a " + (std::is_integral_v<Number> ? "whole " : "") +
                     "number from 0 up");
  return value;
}

}  // namespace

std::vector<std::string> split(const std::string& list) {
  std::vector<std::string> words(1);
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (list[i] == ',') {
      words.emplace_back();
    } else {
      words.back() += list[list.compare(i, 2, "\\,") == 0 ? ++i : i];
    }
  }
  return words;
}

namespace {

/// With commas, or with dashes as a sweep prints them.
std::vector<std::int64_t> parse_widths(std::string list) {
  if (!list.starts_with('-')) std::ranges::replace(list, '-', ',');
  std::vector<std::int64_t> widths;
  if (list == "none") return widths;
  for (const std::string& word : split(list)) widths.push_back(parse_number<std::int64_t>(word));
  return widths;
}

/// Such as 4096, 64M or 1.5GiB.
std::int64_t parse_bytes(const std::string& word) {
  const std::size_t end = std::min(word.find_first_not_of("0123456789."), word.size());
  const std::string unit = CLI::detail::to_lower(word.substr(end));
  const std::size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
  const std::string rest = unit.empty() ? "" : unit.substr(1);
  if (end == 0 || power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib"))
    throw ValueError("'" + word + "' is not a size such as 4096, 64M or 2G");
  const double bytes = std::ldexp(parse_number<double>(word.substr(0, end)), 10 * static_cast<int>(power));
  if (bytes >= 0x1p62) throw ValueError(word + " is out of range");
  return static_cast<std::int64_t>(std::ceil(bytes));
}

char parse_character(const std::string& word) {
  if (word == "tab" || word == "\\t") return '\t';
  if (word == "blank" || word == "space") return ' ';
  if (word.size() != 1) throw ValueError("'" + word + "' is not one character, 'tab' or 'blank'");
  return word[0];
}

std::string parse_text(const std::string& word) {
  if (word.empty()) throw ValueError("it is empty");
  return word;
}

double parse_level(const std::string& word) {
  const auto level = parse_number<double>(word);
  if (level <= 0 || level >= 1) throw ValueError("it must be above 0 and below 1, such as 0.9");
  return level;
}

std::string parse_input(const std::string& word) { return word == "-" ? "/dev/stdin" : parse_text(word); }

/// Declares one command's options.
class Command {
 public:
  Command(CLI::App& app, Arguments& arguments, const char* name, const char* help,
          int (*run)(const Arguments&))
      : own_(app.add_subcommand(name, help)) {
    own_->callback([&arguments, run] { arguments.command = run; });
  }

  void group(const char* title) { group_ = title; }

  template <class Field, class Parse>
  CLI::Option* option(const char* name, const char* type, Field& field, Parse parse, const char* help) {
    return add(name, type, help, [&field, parse](const std::string& word) { field = parse(word); });
  }
  template <class Field>
  CLI::Option* text(const char* name, const char* type, Field& field, const char* help) {
    return option(name, type, field, parse_text, help);
  }
  template <class Number>
  void number(const char* name, std::optional<Number>& field, const char* help) {
    option(name, std::is_integral_v<Number> ? "N" : "X", field, parse_number<Number>, help);
  }
  void list(const char* name, const char* type, std::vector<std::string>& field, const char* help) {
    add(name, type, help, [&field](const std::string& words) {
      for (const std::string& word : split(words)) field.push_back(word);
    })->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  /// The first is the target, and any others are further ones.
  CLI::Option* targets(TableSettings& own, const char* help) {
    return add("--target", "COLUMN", help,
               [&own](const std::string& word) {
                 (own.target.empty() ? own.target : own.more_targets.emplace_back()) = parse_text(word);
               })
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  void repeated(const char* name, const char* type, std::vector<std::string>& field, const char* help) {
    add(name, type, help, [&field](const std::string& word) {
      field.push_back(word);
    })->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  /// Hidden. With it, the Python package's command hands over the CSV of a Parquet or xlsx file.
  void converted(ReadOptions& own) {
    const auto take = [&own](const std::string& word) {
      const std::size_t mark = word.rfind('=');
      own.converted[word.substr(0, mark)] = word.substr(mark + 1);
    };
    add("--converted", "FILE=CSV", "", take)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)->group("");
  }
  template <class Field>
  CLI::Option* flag(const char* name, Field& field, const char* help, bool value = true) {
    return own_->add_flag_callback(name, [&field, value] { field = value; }, help)->group(group_);
  }

 private:
  CLI::Option* add(const std::string& name, const char* type, const char* help,
                   const std::function<void(const std::string&)>& take) {
    const CLI::callback_t take_all = [name, take](const CLI::results_t& words) {
      try {
        for (const std::string& word : words) take(word);
      } catch (const ValueError& error) {
        throw CLI::ValidationError(name, error.what());
      }
      return true;
    };
    return own_->add_option(name, take_all, help)->type_name(type)->group(group_);
  }

  CLI::App* own_;
  const char* group_ = "Options";
};

constexpr const char* kDataHelp = "CSV, TSV, NPY, NPZ or IDX, gzipped or not; - for the standard input";
constexpr const char* kModelHelp = "A model file or checkpoint";
constexpr const char* kJsonHelp = "Print the result as one JSON object";

void add_reading(Command& command, ReadOptions& own) {
  command.group("Reading (inferred unless given)");
  command.text("--encoding", "NAME", own.encoding, "Such as SHIFT_JIS or ISO-8859-2; iconv -l lists them");
  command.option("--separator", "CHAR", own.separator, parse_character, "One character, 'tab' or 'blank'");
  command.option("--decimal", "CHAR", own.decimal, parse_character, "The decimal mark: . or ,");
  CLI::Option* header = command.flag("--header", own.header, "The first row names the columns");
  command.flag("--no-header", own.header, "The first row is data", false)->excludes(header);
  command.number("--skip-lines", own.skip_lines, "Lines above the table");
  command.list("--missing", "WORDS", own.missing, "Further spellings of a missing value");
  command.list("--not-missing", "WORDS", own.not_missing, "Spellings such as NA that are categories here");
  command.list("--categorical", "COLUMNS", own.categorical, "Columns that hold categories");
  command.list("--numeric", "COLUMNS", own.numeric, "Columns in which whatever is no number is missing");
  command.option("--date-order", "ORDER", own.date_order, parse_date_order, "dmy or mdy");
  command.number("--first-year", own.first_year, "The earliest year that two digits stand for");
  command.converted(own);
}

void add_device(Command& command, Arguments& own) {
  command.group("Device");
  command.text("--device", "NAME", own.device, "auto, cpu, cuda or cuda:N");
  command.option("--executor", "NAME", own.executor, parse_executor, "auto, eager, graph or fused");
  command.option("--precision", "NAME", own.precision, parse_precision, "auto, fp32, tf32 or bf16");
}

void add_settings(Command& command, TableSettings& own) {
  command.group("Columns");
  command.option("--task", "TASK", own.task, parse_task, "classify or regress");
  command.list("--drop", "COLUMNS", own.drop, "Columns to leave out");
  command.number("--numeric-bins", own.numeric_bins, "Ramps between the quantiles of each numeric column");
  command.number("--max-categories", own.max_categories, "Categories of a column that get a feature each");
  command.flag("--category-means", own.category_means,
               "With more categories than that, add each one's mean target");
  command.text("--binning", "NAME", own.binning, "Where the ramps lie: quantile, tree or mixed");
  command.number("--ramp-scale", own.ramp_scale, "Centre the ramps, and give them this height");
  command.number("--input-scale", own.input_scale, "Multiplies all features");
  command.group("Network");
  command.option("--hidden", "WIDTHS", own.hidden, parse_widths,
                 "Such as 256,256; 'none' for a linear model");
  command.text("--activation", "NAME", own.activation, "relu, gelu, silu, tanh, ...");
  command.text("--norm", "NAME", own.norm, "none, layer, rms or batch");
  command.number("--dropout", own.dropout, "The rate, after each activation");
  command.flag("--residual", own.residual,
               "Add a hidden layer's input to its output, where they are as wide");
  command.group("Training (chosen from the table's size unless given)");
  command.number("--epochs", own.epochs, "Passes over the rows, unless training stops early");
  command.number("--batch", own.batch, "Rows a step");
  command.number("--lr", own.lr, "The highest learning rate");
  command.number("--seed", own.seed, "Seeds the split, the weights, the shuffle and dropout");
  command.text("--optimizer", "NAME", own.optimizer, "adamw, adam, sgd or rmsprop");
  command.number("--momentum", own.momentum, "For Adam, beta1");
  command.number("--beta2", own.beta2, "Of Adam's mean square; for rmsprop, alpha");
  command.number("--weight-decay", own.weight_decay, "Decoupled for adamw; otherwise it joins the gradient");
  command.text("--schedule", "NAME", own.schedule, "cosine, constant, one-cycle or step");
  command.number("--warmup", own.warmup, "Steps over which the rate rises");
  command.number("--clip-norm", own.clip_norm, "The longest gradient; 0 for any");
  command.number("--average-decay", own.average_decay, "Of the weights' moving average; 0 for none");
  command.text("--loss", "NAME", own.loss, "cross-entropy; or mse, l1 or huber");
  command.number("--label-smoothing", own.label_smoothing, "From 0 to 1");
  command.flag("--balance", own.balance, "Weigh each class by the inverse of its frequency");
}

constexpr const char* kMetricHelp = "auc, log-loss, accuracy, balanced-accuracy or f1; or rmse, mae or r2";

void add_evaluation(Command& command, Arguments& own) {
  command.group("Evaluation");
  command.option("--metric", "NAME", own.settings.metric, parse_metric, kMetricHelp);
  command.text("--weight", "COLUMN", own.settings.weight, "How much each row counts, in training and scores");
  command.text("--group", "COLUMN", own.settings.group, "Hold out whole groups, such as customers");
  command.text("--time", "COLUMN", own.settings.time, "Hold out the latest rows");
  command.text("--validation-file", "FILE", own.validation_file,
               "Validate on these rows, and train on all of DATA");
}

void add_train(Command command, Arguments& own) {
  command.option("DATA", "", own.data, parse_input, kDataHelp)->required();
  command.targets(own.settings, "The column to predict, or several of amounts; required, unless resuming");
  command.text("--out", "MODEL", own.out, "Gets checkpoints, and then the model")->required();
  command.text("--test", "FILE", own.test, "Rows to score the model on");
  command.text("--report", "FILE", own.report, "Write an HTML page on the run");
  command.flag("--resume", own.resume, "Go on from --out");
  command.number("--save-every", own.save_every, "Seconds between checkpoints (10)");
  command.flag("--json", own.json, kJsonHelp);
  command.flag("--quiet", own.quiet, "Print no notes or progress");
  add_settings(command, own.settings);
  command.number("--patience", own.settings.patience,
                 "Epochs without a lower validation loss before stopping; 0 never");
  command.number("--validation", own.settings.validation, "The fraction of the rows to hold out");
  add_evaluation(command, own);
  add_device(command, own);
  command.option("--memory-budget", "SIZE", own.memory_budget, parse_bytes,
                 "GPU memory for the rows, such as 512M; more is streamed");
  add_reading(command, own.reading);
}

/// What `sweep` and `auto` share. `add_own` adds the flags that follow --out.
void add_searching(Command command, Arguments& own, void (*add_own)(Command&, Arguments&)) {
  command.option("DATA", "", own.data, parse_input, kDataHelp)->required();
  command.targets(own.settings, "The column to predict, or several of amounts")->required();
  command.text("--out", "MODEL", own.out, "Gets the model; MODEL.trials keeps the trials until then")
      ->required();
  add_own(command, own);
  command.option("--folds", "K", own.sweep.folds, parse_number<std::int64_t>, "Of the cross-validation (5)");
  command.text("--test", "FILE", own.test, "Rows to score the model on, once it is chosen");
  command.text("--report", "FILE", own.report, "Write an HTML page on the search");
  command.flag("--resume", own.resume, "Go on from the trials of --out");
  command.flag("--json", own.json, kJsonHelp);
  command.flag("--quiet", own.quiet, "Print no notes or progress");
  add_settings(command, own.settings);
  add_evaluation(command, own);
  add_device(command, own);
  command.option("--memory-budget", "SIZE", own.memory_budget, parse_bytes,
                 "GPU memory for the models, such as 512M; more wait their turn");
  add_reading(command, own.reading);
}

void add_sweep(Command& command, Arguments& own) {
  command.repeated("--search", "NAME=VALUES", own.sweep.search,
                   "A grid or a range, in place of the default space: dropout=0,0.2, hidden=64,256-256, "
                   "lr=1e-4..1e-2, width=64..512, depth=1..3. Repeat it for each setting");
  command.number("--trials", own.sweep.trials, "Settings to try (100, or the whole of a grid)");
  command.option("--ensemble", "K", own.sweep.ensemble, parse_number<std::int64_t>,
                 "Save K of the best trials as one model (1)");
}

void add_auto(Command& command, Arguments& own) {
  command.option("--time-limit", "SECONDS", own.automatic.time_limit, parse_number<double>,
                 "End by then, with the best model so far");
  command.number("--trials", own.automatic.trials, "The most settings to try (by the table and the device)");
  command.number("--ensemble", own.automatic.ensemble,
                 "The most networks in the model (24 on a GPU, else 8)");
}

void add_commands(CLI::App& app, Arguments& own) {
  Command inspecting(app, own, "inspect", "Show how a file's columns are understood", inspect);
  inspecting.option("DATA", "", own.data, parse_input, kDataHelp)->required();
  inspecting.flag("--json", own.json, kJsonHelp);
  add_reading(inspecting, own.reading);

  add_train({app, own, "train", "Train a model to predict a column", train}, own);
  add_searching({app, own, "auto", "Search, and weigh the best trials into an ensemble", automate}, own,
                add_auto);
  add_searching({app, own, "sweep", "Search settings by cross-validation, and keep the best", sweep}, own,
                add_sweep);

  Command scoring(app, own, "eval", "Score a model on rows that have the target", eval);
  Command predicting(app, own, "predict", "Write a prediction for every row, as CSV", predict);
  scoring.flag("--json", own.json, kJsonHelp);
  scoring.flag("--importance", own.importance, "Add how much each column matters, by shuffling it");
  scoring.option("--metric", "NAME", own.settings.metric, parse_metric, "What --importance is measured by");
  predicting.text("--out", "FILE", own.out, "Write here instead of to stdout");
  predicting.flag("--probabilities", own.probabilities, "Add a column for each class");
  predicting.option("--interval", "LEVEL", own.interval, parse_level,
                    "Add bounds that hold this share of the true amounts, such as 0.9");
  for (Command* command : {&scoring, &predicting}) {
    command->text("MODEL", "", own.model, kModelHelp)->required();
    command->option("DATA", "", own.data, parse_input, kDataHelp)->required();
    add_device(*command, own);
    add_reading(*command, own.reading);
  }

  Command exporting(app, own, "export", "Write a model for use without hotloop", export_model);
  exporting.text("MODEL", "", own.model, kModelHelp)->required();
  exporting.text("--onnx", "FILE", own.onnx, "An ONNX model");
  exporting.text("--c-header", "FILE", own.c_header, "A C header");
  exporting.text("--prefix", "NAME", own.prefix, "Begins the names in the C header (model)");

  Command(app, own, "info", "Show the GPUs, the driver and what this build can do", info)
      .flag("--json", own.json, kJsonHelp);
}

}  // namespace

Arguments parse_arguments(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Trains neural networks on tables. A column is a name or a zero-based index.", "hotloop");
  app.set_version_flag("--version", "hotloop " HOTLOOP_VERSION);
  app.require_subcommand(0, 1);
  add_commands(app, arguments);
  const std::string first = argc > 1 ? argv[1] : "-";
  if (!first.starts_with('-') &&
      app.get_subcommands([&](const CLI::App* own) { return own->check_name(first); }).empty()) {
    std::cerr << "hotloop: there is no command '" << printable(first) << "'\n" << app.help();
    std::exit(BadUsage);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    // A mistyped flag is the cause of whatever is then missing, or left over.
    const std::vector<std::string> left = app.remaining(/*recurse=*/true);
    const auto flag = std::ranges::find_if(
        left, [](const std::string& word) { return word.starts_with('-') && word != "-" && word != "--"; });
    if (error.get_exit_code() != 0 && flag != left.end())
      throw ValueError(text("there is no flag '", *flag, "'; --help lists them"));
    std::exit(app.exit(error) == 0 ? Success : BadUsage);
  }
  if (arguments.command != nullptr) return arguments;
  std::cerr << app.help();
  std::exit(BadUsage);
}

}  // namespace hl::cli
