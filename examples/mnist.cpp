// Trains a network to read handwritten digits.
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <future>
#include <hotloop/symbolic.hpp>
#include <iostream>
#include <string>

#include "mnist_arguments.hpp"
#include "mnist_display.hpp"

namespace {

std::atomic<bool> interrupted = false;

/// The first tensor on a GPU starts CUDA, which takes about as long as reading the digits.
hl::Device start_device(const std::string& name) {
  return hl::Tensor::zeros({1}, hl::DType::F32, hl::Device::parse(name)).device();
}

hl::Sequential perceptron() {
  return {hl::Linear(784, 256), hl::ReLU(), hl::Linear(256, 256), hl::ReLU(), hl::Linear(256, 10)};
}

hl::Sequential convolutional() {
  // clang-format off
  return {hl::Unflatten({1, 28, 28}),
          hl::Conv2d(1, 16, 3, {.padding = 1}), hl::ReLU(), hl::MaxPool2d(2),
          hl::Conv2d(16, 32, 3, {.padding = 1}), hl::ReLU(), hl::MaxPool2d(2),
          hl::Flatten(), hl::Linear(32 * 7 * 7, 128), hl::ReLU(), hl::Linear(128, 10)};
  // clang-format on
}

int train(const Arguments& arguments) {
  const hl::Executor executor = hl::parse_executor(arguments.executor);
  const hl::Precision precision = hl::parse_precision(arguments.precision);

  auto starting = std::async(std::launch::async, start_device, arguments.device);
  const hl::Mnist digits = hl::load_mnist({.directory = arguments.data, .on_download = show_download});
  if (!digits.notice.empty()) std::cerr << digits.notice << "\n\n";
  const hl::Device device = starting.get();
  if (arguments.device == "auto" && device.is_cpu()) show_why_no_gpu();
  const hl::Dataset train_set = digits.train.to(device);
  const hl::Dataset test_set = digits.test.to(device);

  const hl::Sequential model = arguments.model == "conv" ? convolutional() : perceptron();
  hl::Trainer trainer(model, hl::CrossEntropy(), hl::Adam{.lr = 5e-3},
                      {.batch = arguments.batch,
                       .schedule = hl::Cosine{},
                       .seed = arguments.seed,
                       .device = device,
                       .executor = executor,
                       .precision = precision});

  hl::FitOptions options{.epochs = arguments.epochs, .stop = &interrupted};
  ProgressBar bar;
  if (!arguments.json) {
    show_setup(digits, trainer);
    options.on_progress = [&](const hl::Progress& progress) { bar.draw(progress); };
    options.on_epoch = [&](const hl::Epoch& epoch) {
      bar.erase();
      show_epoch(epoch, trainer.evaluate(test_set));
    };
  }
  std::signal(SIGINT, [](int) { interrupted = true; });
  const hl::FitResult result = trainer.fit(train_set, options);
  bar.erase();

  const hl::Metrics metrics = trainer.evaluate(test_set);
  if (arguments.json) {
    show_json(digits, trainer, result, metrics);
  } else {
    show_misread(digits.test, hl::argmax(trainer.predict(test_set), 1));
    show_summary(result, metrics);
  }
  return result.stopped ? 128 + SIGINT : EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) try {
  return train(parse_arguments(argc, argv));
} catch (const std::exception& error) {
  std::cerr << "mnist: " << error.what() << '\n';
  return EXIT_FAILURE;
}
