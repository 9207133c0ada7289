#include "mnist_arguments.hpp"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <system_error>

namespace {

/// CLI11 alone would wrap a negative seed around, clamp a number that is too large, and read 010 as octal.
template <class Integer>
CLI::Validator at_least(Integer minimum) {
  const auto check = [minimum](std::string& text) -> std::string {
    Integer value = 0;
    const char* end = text.data() + text.size();
    const auto [last, error] = std::from_chars(text.data(), end, value);
    if (error == std::errc::result_out_of_range) return text + " is out of range";
    if (error != std::errc() || last != end || value < minimum) {
      return "'" + text + "' is not a whole number of at least " + std::to_string(minimum);
    }
    text = std::to_string(value);
    return "";
  };
  return {check, ""};
}

}  // namespace

Arguments parse_arguments(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Trains a network to read handwritten digits.", "mnist");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", arguments.data, "A folder with the four IDX files of MNIST or Fashion-MNIST")
      ->type_name("DIR")
      ->check([](const std::string& text) { return text.empty() ? "the folder's name is empty" : ""; });
  app.add_option("--model", arguments.model, "A 784-256-256-10 network, or one with two convolutions")
      ->check(CLI::IsMember({"mlp", "conv"}));
  app.add_option("--device", arguments.device, "auto, cpu, cuda or cuda:N");
  app.add_option("--executor", arguments.executor, "auto, eager, graph or fused");
  app.add_option("--precision", arguments.precision, "auto, fp32, tf32 or bf16");
  app.add_option("--epochs", arguments.epochs, "Passes over the training set")
      ->transform(at_least<std::int64_t>(1));
  app.add_option("--batch", arguments.batch, "Rows a step")->transform(at_least<std::int64_t>(1));
  app.add_option("--seed", arguments.seed, "Seeds the weights and the shuffle")
      ->transform(at_least<std::uint64_t>(0));
  app.add_flag("--json", arguments.json, "Print the result as one JSON object, and nothing else");
  app.footer(
      "Without --data the digits come from MNIST_DIR, the cache, a download (HOTLOOP_OFFLINE=1 forbids it)\n"
      "or, failing those, a sample of 5,000.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : 2);
  }
  return arguments;
}
