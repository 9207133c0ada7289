// The command line, parsed.
#pragma once

#include <optional>
#include <string>

#include "hotloop/sweep.hpp"

namespace hl::cli {

enum ExitCode : int { Success = 0, Failure = 1, BadUsage = 2, BadFile = 3, BadDevice = 4, Diverged = 5 };

struct Arguments {
  int (*command)(const Arguments&) = nullptr;
  // Paths. An empty one was not given.
  std::string data;
  std::string model;
  std::string test;
  std::string validation_file;
  std::string out;
  std::string report;
  std::string onnx;
  std::string c_header;

  ReadOptions reading;
  TableSettings settings;
  SweepSettings sweep;
  AutoSettings automatic;  ///< Its folds are those of `sweep`.
  std::string device = "auto";
  Executor executor = Executor::Auto;
  std::optional<Precision> precision;
  std::optional<double> save_every;
  std::int64_t memory_budget = 0;
  std::string prefix = "model";
  double interval = 0.0;
  bool importance = false;
  bool resume = false;
  bool probabilities = false;
  bool json = false;
  bool quiet = false;
};

/// At commas, other than those behind a backslash.
[[nodiscard]] std::vector<std::string> split(const std::string& list);

/// Exits after printing help or a mistake.
[[nodiscard]] Arguments parse_arguments(int argc, char** argv);

// Each returns the exit code.
int inspect(const Arguments& arguments);
int train(const Arguments& arguments);
int sweep(const Arguments& arguments);
int automate(const Arguments& arguments);
int eval(const Arguments& arguments);
int predict(const Arguments& arguments);
int export_model(const Arguments& arguments);
int info(const Arguments& arguments);

}  // namespace hl::cli
