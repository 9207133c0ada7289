#include "mnist_display.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string_view>
#include <vector>

namespace {

constexpr std::size_t kSide = 28;
constexpr std::size_t kMargin = 2;  // Left out on each side of an image, so that three fit in 80 columns.
constexpr std::size_t kTileColumns = kSide - 2 * kMargin + 2;

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::size_t columns(int descriptor) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string fixed(double value, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

/// Pixel rows y and y + 1 of an image as one line, since a character is twice as tall as it is wide.
std::string draw_line(const std::uint8_t* image, std::size_t y) {
  constexpr std::string_view kShades = " .:-=+*#%@";
  std::string line;
  for (std::size_t x = kMargin; x < kSide - kMargin; ++x) {
    const std::size_t ink = image[y * kSide + x] + image[(y + 1) * kSide + x];
    line += kShades[ink * kShades.size() / 512];
  }
  return line;
}

/// Prints the text that `tile` gives for each row, side by side.
template <class Tile>
void print_tiles(const std::vector<std::size_t>& rows, const Tile& tile) {
  std::string line;
  for (const std::size_t row : rows) {
    std::string text = tile(row);
    text.resize(kTileColumns, ' ');
    line += text;
  }
  line.erase(line.find_last_not_of(' ') + 1);
  std::cout << line << '\n';
}

}  // namespace

void ProgressBar::draw(const hl::Progress& progress) {
  if (!is_terminal(STDERR_FILENO) || progress.steps == 0) return;
  constexpr std::int64_t kWidth = 30;
  std::string bar(static_cast<std::size_t>(kWidth * progress.steps_done / progress.steps), '#');
  bar.resize(kWidth, '.');
  std::ostringstream line;
  line << '[' << bar << "] step " << progress.steps_done << '/' << progress.steps << "  loss "
       << fixed(progress.loss, 4);
  // A line that wrapped could not be redrawn, so leave room for the cursor and an echoed ^C.
  std::cerr << '\r' << line.view().substr(0, columns(STDERR_FILENO) - 3) << "\033[K";
  drawn_ = true;
}

void ProgressBar::erase() {
  if (drawn_) std::cerr << "\r\033[K";
  drawn_ = false;
}

void show_download(const std::string& url) { std::cerr << "Downloading " << url << '\n'; }

void show_why_no_gpu() try { static_cast<void>(hl::Device::cuda()); } catch (const hl::DeviceError& error) {
  std::cerr << "Using the CPU, since " << error.what() << "\n\n";
}

void show_setup(const hl::Mnist& digits, const hl::Trainer& trainer) {
  std::cout << digits.train.rows() << " training and " << digits.test.rows() << " test images from "
            << digits.directory.string() << '\n'
            << trainer.device().name() << ", " << to_string(trainer.precision()) << ", "
            << to_string(trainer.executor()) << " executor\n\n"
            << std::flush;
}

void show_epoch(const hl::Epoch& epoch, const hl::Metrics& test) {
  std::cout << "epoch " << epoch.number << "  loss " << fixed(epoch.loss, 4) << "  test loss "
            << fixed(test.loss, 4) << "  test accuracy " << fixed(100 * test.accuracy, 2) << " %\n"
            << std::flush;
}

void show_misread(const hl::Dataset& test, const hl::Tensor& predictions) {
  const auto labels = test.targets.to_vector<std::int32_t>();
  const auto guesses = predictions.to_vector<std::int32_t>();
  const std::size_t room = std::clamp<std::size_t>(columns(STDOUT_FILENO) / kTileColumns, 1, 5);
  std::vector<std::size_t> rows;
  for (std::size_t row = 0; row < labels.size() && rows.size() < room; ++row) {
    if (guesses[row] != labels[row]) rows.push_back(row);
  }
  if (rows.empty()) return;

  std::cout << "\nSome that it misread:\n";
  const auto* pixels = test.inputs.data<std::uint8_t>();
  for (std::size_t y = kMargin; y < kSide; y += 2) {
    print_tiles(rows, [&](std::size_t row) { return draw_line(pixels + row * kSide * kSide, y); });
  }
  print_tiles(rows, [&](std::size_t row) {
    return std::to_string(labels[row]).insert(0, 6, ' ') + ", read as " + std::to_string(guesses[row]);
  });
}

void show_summary(const hl::FitResult& result, const hl::Metrics& test) {
  std::cout << (result.stopped ? "\nInterrupted. " : "\n") << "Test accuracy "
            << fixed(100 * test.accuracy, 2) << " % after " << result.steps << " steps in "
            << fixed(result.seconds, 3) << " s (set-up " << fixed(result.setup_seconds, 3) << " s)\n";
}

void show_json(const hl::Mnist& digits, const hl::Trainer& trainer, const hl::FitResult& result,
               const hl::Metrics& test) {
  const nlohmann::ordered_json report{
      {"test_accuracy", test.accuracy},
      {"test_loss", test.loss},
      {"train_rows", digits.train.rows()},
      {"test_rows", test.rows},
      {"source", to_string(digits.source)},
      {"steps", result.steps},
      {"stopped", result.stopped},
      {"train_seconds", result.seconds},
      {"setup_seconds", result.setup_seconds},
      {"device", to_string(trainer.device())},
      {"device_name", trainer.device().name()},
      {"executor", to_string(trainer.executor())},
      {"precision", to_string(trainer.precision())},
  };
  std::cout << report << '\n';
}
