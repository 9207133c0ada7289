// Fits a network to an image: it learns the colour of each pixel from its position.
#include <stb_image.h>
#include <stb_image_write.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <hotloop/hotloop.hpp>
#include <iomanip>
#include <iostream>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int kChannels = 3;

struct Image {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> bytes{};  ///< Red, green and blue, row by row.

  [[nodiscard]] std::int64_t pixels() const { return std::int64_t{width} * height; }
};

Image read_image(const std::string& path) {
  Image image;
  const std::unique_ptr<stbi_uc, void (*)(void*)> bytes(
      stbi_load(path.c_str(), &image.width, &image.height, nullptr, kChannels), stbi_image_free);
  if (!bytes) throw std::runtime_error("cannot read " + path + ": " + stbi_failure_reason());
  image.bytes.assign(bytes.get(), bytes.get() + kChannels * image.pixels());
  return image;
}

void write_png(const Image& image, const std::string& path) {
  if (stbi_write_png(path.c_str(), image.width, image.height, kChannels, image.bytes.data(), 0) == 0) {
    throw std::runtime_error("cannot write " + path);
  }
}

/// Each pixel's x and y. The longer side runs from -1 to 1.
std::vector<float> positions(const Image& image) {
  const auto side = static_cast<float>(std::max(image.width, image.height));
  std::vector<float> values;
  for (int row = 0; row < image.height; ++row) {
    for (int column = 0; column < image.width; ++column) {
      values.push_back(static_cast<float>(2 * column + 1 - image.width) / side);
      values.push_back(static_cast<float>(2 * row + 1 - image.height) / side);
    }
  }
  return values;
}

/// A flower on ripples: smooth shading, fine stripes and sharp edges.
Image flower(int side) {
  Image image{side, side};
  const std::vector<float> at = positions(image);
  for (std::size_t i = 0; i < at.size(); i += 2) {
    const double radius = std::hypot(at[i], at[i + 1]);
    const double angle = std::atan2(at[i + 1], at[i]);
    const double edge = 0.55 + 0.2 * std::cos(7 * angle);
    const double petal = 0.5 + 0.5 * std::tanh(50 * (edge - radius));
    const double ripple = 0.5 + 0.5 * std::sin(25 * radius * radius + 2 * angle);
    const auto add = [&](double inside, double outside) {
      image.bytes.push_back(static_cast<std::uint8_t>(std::lround(255 * std::lerp(outside, inside, petal))));
    };
    add(0.95, 0.05 + 0.1 * ripple);
    add(0.1 + 0.8 * std::exp(-8 * radius * radius), 0.3 + 0.3 * ripple);
    add(0.6 * std::min(radius, 1.0), 0.55 + 0.25 * ripple + 0.15 * at[i + 1]);
  }
  return image;
}

/// Its finest level has a vertex for each pixel.
hl::Sequential grid_network(std::int64_t width, int side, std::int64_t log2_size) {
  const double growth = std::pow(std::max(side / 16.0, 1.0), 1.0 / 15);
  return {hl::HashGrid(2, {.log2_hashmap_size = log2_size, .per_level_scale = growth}),
          hl::Linear(32, width),
          hl::ReLU(),
          hl::Linear(width, width),
          hl::ReLU(),
          hl::Linear(width, kChannels)};
}

hl::Sequential fourier_network(std::int64_t width, double scale) {
  return {hl::FourierFeatures(2, width, scale),
          hl::Linear(2 * width, width),
          hl::ReLU(),
          hl::Linear(width, width),
          hl::ReLU(),
          hl::Linear(width, kChannels)};
}

hl::Sequential siren(std::int64_t width) {
  const hl::Sine sine(30);
  const hl::LinearOptions first{.weight_init = hl::init::siren_first()};
  const hl::LinearOptions later{.weight_init = hl::init::siren(30)};
  return {hl::Linear(2, width, first),     sine, hl::Linear(width, width, later),    sine,
          hl::Linear(width, width, later), sine, hl::Linear(width, kChannels, later)};
}

/// The peak signal-to-noise ratio, in decibels.
double psnr(const Image& a, const Image& b) {
  double squares = 0.0;
  for (std::size_t i = 0; i < a.bytes.size(); ++i) squares += std::pow(a.bytes[i] - b.bytes[i], 2);
  return 10 * std::log10(255.0 * 255.0 * static_cast<double>(a.bytes.size()) / squares);
}

struct Arguments {
  std::string image;
  std::string output = "fit.png";
  std::string model = "grid";
  int size = 128;
  std::optional<std::int64_t> width;
  std::int64_t log2_size = 15;
  double scale = 3;
  std::int64_t epochs = 30;
  std::optional<std::int64_t> batch;
  std::string device = "auto";
  std::string precision = "auto";
};

void fit_image(const Arguments& arguments) {
  const Image image = arguments.image.empty() ? flower(arguments.size) : read_image(arguments.image);
  const bool is_siren = arguments.model == "siren";
  const bool is_grid = arguments.model == "grid";
  const std::int64_t width = arguments.width.value_or(is_grid ? 64 : 128);
  const hl::Sequential model =
      is_grid    ? grid_network(width, std::max(image.width, image.height), arguments.log2_size)
      : is_siren ? siren(width)
                 : fourier_network(width, arguments.scale);
  const hl::Adam adam =
      is_grid ? hl::Adam{.lr = 1e-2, .beta2 = 0.99, .eps = 1e-15} : hl::Adam{.lr = is_siren ? 5e-4 : 1e-2};
  const std::int64_t usual_batch =
      is_grid ? std::clamp<std::int64_t>(image.pixels() / 64, 256, 1 << 18) : 256;
  hl::Trainer trainer(model, hl::MSE{}, adam,
                      {.batch = arguments.batch.value_or(usual_batch),
                       .schedule = hl::OneCycle{.rise = 0.1},
                       .device = hl::Device::parse(arguments.device),
                       .precision = hl::parse_precision(arguments.precision)});
  std::cout << model << "\n\n" << trainer.device().name() << ": " << trainer.executor_reason() << '\n';

  // The colours run from -1 to 1, and a grid's points from 0 to 1.
  const hl::Tensor points = hl::Tensor::from(positions(image), {image.pixels(), 2}, trainer.device());
  const hl::Tensor bytes = hl::Tensor::from(image.bytes, {image.pixels(), kChannels}, trainer.device());
  const hl::Dataset data{is_grid ? 0.5 * points + 0.5 : points, bytes.to(hl::DType::F32) / 127.5 - 1};
  const hl::FitResult result = trainer.fit(data, {.epochs = arguments.epochs});

  // Conversion to bytes truncates and saturates, so half a step more rounds to the nearest.
  const Image fitted{image.width, image.height,
                     (trainer.predict(data) * 127.5 + 128).to_vector<std::uint8_t>()};
  write_png(fitted, arguments.output);
  std::cout << std::fixed << std::setprecision(2) << "Wrote " << arguments.output << " after " << result.steps
            << " steps in " << result.seconds << " s. PSNR " << psnr(fitted, image) << " dB\n";
}

}  // namespace

int main(int argc, char** argv) try {
  Arguments arguments;
  CLI::App app("Fits a network to an image, writes what it learned as a PNG, and reports the PSNR.");
  app.option_defaults()->always_capture_default();
  app.add_option("image", arguments.image, "PNG, JPEG, BMP or the like; without one, a generated picture");
  app.add_option("-o,--output", arguments.output, "The PNG to write");
  app.add_option("--model", arguments.model, "A hash grid or Fourier features before ReLUs, or sines")
      ->check(CLI::IsMember({"grid", "fourier", "siren"}));
  app.add_option("--size", arguments.size, "The side of the generated picture")->check(CLI::Range(1, 8192));
  app.add_option("--width", arguments.width, "Of the hidden layers: 64 after a grid, else 128")
      ->check(CLI::Range(1, 8192));
  app.add_option("--log2-size", arguments.log2_size, "Of a level of the grid; raise it for a large picture");
  app.add_option("--scale", arguments.scale,
                 "Of the Fourier frequencies, higher for finer detail. It implies that model");
  app.add_option("--epochs", arguments.epochs, "Passes over the pixels");
  app.add_option("--batch", arguments.batch, "Pixels a step: 256, or with a grid up to a 64th of them");
  app.add_option("--device", arguments.device, "auto, cpu, cuda or cuda:N");
  app.add_option("--precision", arguments.precision, "auto, fp32, tf32 or bf16");
  CLI11_PARSE(app, argc, argv);
  if (app.count("--scale") > 0 && app.count("--model") == 0) arguments.model = "fourier";
  fit_image(arguments);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "fit_image: " << error.what() << '\n';
  return EXIT_FAILURE;
}
