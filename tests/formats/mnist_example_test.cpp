// Runs bin/mnist as a user would. Unless told otherwise it trains on the sample.
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "files.hpp"

namespace hl::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  int status = -1;
  std::string out;
  std::string err;
};

std::string read_line(std::FILE* pipe) {
  std::string line;
  while (!line.ends_with('\n')) {
    const int next = std::fgetc(pipe);
    if (next == EOF) break;
    line += static_cast<char>(next);
  }
  return line;
}

/// Presses Ctrl-C at a line of output that starts with `interrupt_at`, if that is given.
Outcome run_mnist(const std::string& arguments, const std::string& interrupt_at = "") {
  const ScratchFolder scratch;
  const ScopedVariable offline("HOTLOOP_OFFLINE", "1");
  const ScopedVariable no_directory("MNIST_DIR", nullptr);
  const ScopedVariable empty_cache("XDG_CACHE_HOME", scratch.path().c_str());
  const ScopedVariable program("PROGRAM",
                               fs::read_symlink("/proc/self/exe").replace_filename("mnist").c_str());
  const std::string command = R"(echo $$; exec "$PROGRAM" 2>"$XDG_CACHE_HOME/err" )" + arguments;
  std::FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): the test's own text.
  if (pipe == nullptr) throw std::runtime_error("cannot start a shell");

  Outcome outcome;
  const pid_t process = std::stoi(read_line(pipe));
  for (std::string line = read_line(pipe); !line.empty(); line = read_line(pipe)) {
    outcome.out += line;
    if (!interrupt_at.empty() && line.starts_with(interrupt_at)) kill(process, SIGINT);
  }
  const int status = pclose(pipe);
  if (WIFEXITED(status)) outcome.status = WEXITSTATUS(status);
  outcome.err = read_files(scratch.path()).at("err");
  return outcome;
}

nlohmann::json report(const std::string& arguments) {
  const Outcome outcome = run_mnist("--json " + arguments);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

TEST(MnistExample, ShowsEpochsAndMisreadDigitsAndSaysItUsedTheSample) {
  const Outcome outcome = run_mnist("--epochs 2");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("epoch 2"), Not(HasSubstr("epoch 3")), HasSubstr("read as")));
  EXPECT_THAT(outcome.err, HasSubstr("Using a sample"));
  EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr("\r")));
}

TEST(MnistExample, SaysWhyItUsesNoGpu) {
  const ScopedVariable hidden("CUDA_VISIBLE_DEVICES", "");
  const Outcome outcome = run_mnist("--epochs 1");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("Using the CPU, since"));
}

TEST(MnistExample, JsonIsOneObjectThatReflectsTheFlags) {
  const nlohmann::json result =
      report("--device cpu --executor eager --precision fp32 --epochs 3 --batch 100");
  EXPECT_GT(result.at("test_accuracy"), 0.9);
  EXPECT_LE(result.at("test_accuracy"), 1.0);
  EXPECT_GT(result.at("train_seconds"), 0.0);
  EXPECT_GE(result.at("setup_seconds"), 0.0);
  EXPECT_EQ(result.at("train_rows"), 4000);
  EXPECT_EQ(result.at("steps"), 120);
  EXPECT_EQ(result.at("source"), "sample");
  EXPECT_EQ(result.at("device"), "cpu");
  EXPECT_EQ(result.at("executor"), "eager");
  EXPECT_EQ(result.at("precision"), "fp32");
}

TEST(MnistExample, TheSeedDecidesTheResult) {
  const double loss = report("--epochs 1 --seed 1").at("test_loss");
  EXPECT_EQ(report("--epochs 1 --seed 1").at("test_loss"), loss);
  EXPECT_NE(report("--epochs 1 --seed 2").at("test_loss"), loss);
}

TEST(MnistExample, ReachesItsAccuracyOnAllOfMnist) {
  const fs::path folder = HOTLOOP_SHARED_DATA "/mnist";
  if (!fs::exists(folder)) GTEST_SKIP() << folder << " is absent";
  const ScopedVariable data("DATA", folder.c_str());
  const nlohmann::json result = report(R"(--data "$DATA")");
  EXPECT_EQ(result.at("train_rows"), 60'000);
  EXPECT_GE(result.at("test_accuracy"), 0.98);
}

TEST(MnistExample, CtrlCEndsTrainingAndStillReports) {
  const Outcome outcome = run_mnist("--epochs 5000", "epoch 1 ");
  EXPECT_EQ(outcome.status, 128 + SIGINT);
  EXPECT_THAT(outcome.out, HasSubstr("Interrupted. Test accuracy"));
}

TEST(MnistExample, NamesAMistakeOnStderrAndFails) {
  const std::map<std::string, std::string> mistakes{
      {"--data /no/such/folder", "/no/such/folder"},
      {"--data ''", "--data"},
      {"--device abacus", "abacus"},
      {"--executor lazy", "lazy"},
      {"--device cpu --executor graph", "graph"},
      {"--precision fp7", "fp7"},
      {"--epochs 0", "--epochs"},
      {"--batch 1.5", "--batch"},
      {"--seed -1", "--seed"},
      {"--seed 99999999999999999999", "out of range"},
      {"--speed 11", "--speed"},
  };
  for (const auto& [arguments, named] : mistakes) {
    SCOPED_TRACE(arguments);
    const Outcome outcome = run_mnist("--json " + arguments);
    EXPECT_GT(outcome.status, 0);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(named));
  }
}

}  // namespace
}  // namespace hl::test
